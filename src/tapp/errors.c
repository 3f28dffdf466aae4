#include "tapp/tapp.h"

#include <stdio.h>
#include <string.h>

static const char *const texts[] = {
    [TAPP_OK] = "no error",
    [TAPP_EXTENTS_AB] = "an index has one extent in A and another in B",
    [TAPP_EXTENTS_AD] = "an index has one extent in A and another in D",
    [TAPP_EXTENTS_BD] = "an index has one extent in B and another in D",
    [TAPP_INDEX_ONLY_IN_D] = "an index of D is in neither A nor B",
    [TAPP_MODES_CD] = "C and D differ in their number of modes",
    [TAPP_INDICES_CD] = "C and D differ in their indices",
    [TAPP_EXTENTS_CD] = "C and D differ in their extents",
    [TAPP_ALIASING_IN_D] = "the strides of D let its elements overlap",
    [TAPP_EXTENTS_AA] = "an index that A repeats has two extents",
    [TAPP_EXTENTS_BB] = "an index that B repeats has two extents",
    [TAPP_EXTENTS_DD] = "an index that D repeats has two extents",
    [TAPP_NO_C] = "C is NULL, but beta is not 0",
    [TAPP_NEGATIVE_MODES] = "the number of modes is negative",
    [TAPP_NEGATIVE_EXTENT] = "an extent is negative",
    [TAPP_BAD_ARGUMENT] = "an argument is invalid",
    [TAPP_UNSUPPORTED] = "it is not supported",
    [TAPP_NO_MEMORY] = "out of memory",
    [TAPP_FAILED] = "samebits failed"};

static _Thread_local struct {
    tapp_code code;
    char text[SB_MESSAGE_BYTES];
} latest;

tapp_code tapp_code_of(sb_status status) {
    if (status == SB_OK)
        return TAPP_OK;
    snprintf(latest.text, sizeof latest.text, "%s", sb_last_error());
    return latest.code = status == SB_ERROR_INVALID       ? TAPP_BAD_ARGUMENT
                         : status == SB_ERROR_UNSUPPORTED ? TAPP_UNSUPPORTED
                         : status == SB_ERROR_MEMORY      ? TAPP_NO_MEMORY
                                                          : TAPP_FAILED;
}

bool TAPP_check_success(TAPP_error error) { return error == TAPP_OK; }

size_t TAPP_explain_error(TAPP_error error, size_t room, char *message) {
    const char *text = error && error == (TAPP_error)latest.code               ? latest.text
                       : error >= 0 && error < SB_COUNT(texts) && texts[error] ? texts[error]
                                                                               : "an unknown error";
    if (!room || !message)
        return strlen(text);
    snprintf(message, room, "%s", text);
    return strlen(message);
}
