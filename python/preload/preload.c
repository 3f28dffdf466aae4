/* `samebits run` names this library in LD_PRELOAD, to reach a Python that reads neither PYTHONPATH
 * nor .pth files: one that is started with -I, -E or -S, or by a script that sets PYTHONPATH anew.
 * It is loaded into every program that the command starts, and does nothing in any but Python. */
#include <Python.h>
#include <stdbool.h>

/* These are NULL in a program that is not Python. */
#pragma weak PyPreConfig_InitPythonConfig
#pragma weak PyRun_SimpleStringFlags
#pragma weak PyStatus_Exception
#pragma weak PySys_AddAuditHook
#pragma weak Py_PreInitializeFromBytesArgs

/* Otherwise a program that was built with AddressSanitizer refuses any preloaded library.
 * NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's name */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

/* It binds no name in __main__, and leaves sys.path as the program asked for it. */
static const char start_source[] =
    "exec('''\n"
    "import importlib.util, os, sys\n"
    "name = '_samebits_startup'\n"
    "if name not in sys.modules:\n"
    "    spec = importlib.util.spec_from_file_location(name, os.environ['SAMEBITS_STARTUP'])\n"
    "    sys.modules[name] = importlib.util.module_from_spec(spec)\n"
    "    spec.loader.exec_module(sys.modules[name])\n"
    "sys.modules[name].start()\n"
    "''', {})";

/* Python raises one of the cpython.run_ events just before it runs its program. */
static int start_before_the_program(const char *event, PyObject *arguments, void *context) {
    static const char prefix[] = "cpython.run_";
    static bool has_started;
    (void)arguments, (void)context;
    if (has_started || strncmp(event, prefix, sizeof prefix - 1) != 0)
        return 0;
    has_started = true;
    /* Python has printed the error. The program must not go on with the mode off. */
    if (PyRun_SimpleStringFlags(start_source, NULL) != 0)
        _Exit(EXIT_FAILURE);
    return 0;
}

/* A program that only embeds Python, such as a debugger, configures it in its own way. */
static bool is_python(const char *command) {
    const char *slash = strrchr(command, '/');
    return Py_PreInitializeFromBytesArgs && !strncmp(slash ? slash + 1 : command, "python", 6);
}

/* The GNU C library gives a constructor the arguments of main. */
__attribute__((constructor)) static void watch_python(int argc, char **argv) {
    if (!getenv("SAMEBITS_TORCH") || !getenv("SAMEBITS_STARTUP") || !argc || !is_python(argv[0]))
        return;
    /* Python takes this step first in any case. It chooses the allocator, which -X dev changes,
     * and which must be the same when the hook is added as when it is freed. */
    PyPreConfig config;
    PyPreConfig_InitPythonConfig(&config);
    if (!PyStatus_Exception(Py_PreInitializeFromBytesArgs(&config, argc, argv)))
        PySys_AddAuditHook(start_before_the_program, NULL);
}
