#include "html/page.h"

#include "html/style.h"
#include "io/failure.h"
#include "io/output.h"

#include <stdlib.h>

static sb_status no_memory(void) { return IO_FAIL(SB_ERROR_MEMORY, "no memory for the page"); }

sb_status html_page_open(html_page *page, const char *title) {
    *page = (html_page){0};
    page->out = open_memstream(&page->bytes, &page->size);
    if (!page->out)
        return no_memory();
    /* The policy is a second line of defence behind html_print. */
    html_print(page->out,
               "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
               "<meta http-equiv=\"Content-Security-Policy\" "
               "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
               "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
               "<title>%s</title>\n<style>\n",
               title);
    html_print_style(page->out);
    html_print(page->out, "</style>\n</head>\n<body>\n<header>\n<h1>%s</h1>\n", title);
    return SB_OK;
}

static void end_part(html_page *page) {
    if (page->section_count > 0) {
        fputs("</div>\n</section>\n", page->out);
        return;
    }
    page->out_of_memory |= fflush(page->out) != 0;
    page->links_offset = page->size;
    fputs("</header>\n", page->out);
}

void html_page_enter(html_page *page, const html_section *section) {
    const int count = page->section_count;
    if (count == HTML_MAX_SECTIONS || (count > 0 && page->sections[count - 1] == section))
        return;
    end_part(page);
    page->sections[page->section_count++] = section;
    html_print(page->out, "<section id=\"%s\">\n<h2>%s</h2>\n", section->id, section->title);
    if (section->introduction)
        html_print(page->out, "<p>%s</p>\n", section->introduction);
    fputs("<div class=\"cards\">\n", page->out);
}

void *html_page_allocate(html_page *page, size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    page->out_of_memory |= !memory;
    return memory;
}

static void print_links(const html_page *page) {
    if (page->section_count < 2)
        return;
    fputs("<nav>", page->out);
    for (int i = 0; i < page->section_count; i++)
        html_print(page->out, "<a href=\"#%s\">%s</a>", page->sections[i]->id,
                   page->sections[i]->title);
    fputs("</nav>\n", page->out);
}

/* The links are known last, so they are printed after the end and moved up here. */
static sb_status write_in_order(const html_page *page, size_t end, const char *path) {
    const io_piece pieces[] = {{page->bytes, page->links_offset},
                               {page->bytes + end, page->size - end},
                               {page->bytes + page->links_offset, end - page->links_offset}};
    return io_write_file(path, pieces, 3);
}

sb_status html_page_save(html_page *page, const char *path) {
    end_part(page);
    fputs("</body>\n</html>\n", page->out);
    page->out_of_memory |= fflush(page->out) != 0;
    const size_t end = page->size;
    print_links(page);
    page->out_of_memory |= ferror(page->out) != 0;
    page->out_of_memory |= fclose(page->out) != 0 || !page->bytes;
    const sb_status status = page->out_of_memory ? no_memory() : write_in_order(page, end, path);
    free(page->bytes);
    return status;
}
