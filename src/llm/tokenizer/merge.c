/* A word starts as its bytes. The neighbours with the earliest merge are joined, the leftmost
 * first, until none has one. A heap of the candidates keeps a long word's time at n log n. */
#include "llm/tokenizer/tokenizer.h"

struct llm_symbol {
    int32_t id; /* LLM_NO_TOKEN once it has been joined to its left */
    int32_t previous, next;
};

static int order_by_right(const void *right, const void *merge) {
    return *(const int32_t *)right - ((const llm_merge *)merge)->right;
}

/* Of a symbol and the next; NULL if there is none. */
static const llm_merge *merge_at(const llm_vocabulary *vocabulary, const llm_merger *merger,
                                 int32_t place) {
    const struct llm_symbol *left = &merger->symbols.at[place];
    if (left->id == LLM_NO_TOKEN || (size_t)left->next == merger->symbols.count)
        return NULL;
    const uint32_t *range = &vocabulary->first_merge[left->id];
    return bsearch(&merger->symbols.at[left->next].id, vocabulary->merges.at + range[0],
                   range[1] - range[0], sizeof(llm_merge), order_by_right);
}

/* A candidate is a rank above a place, so the least is the next to take. */
static sb_status offer(const llm_vocabulary *vocabulary, llm_merger *merger, int32_t place) {
    const llm_merge *merge = place < 0 ? NULL : merge_at(vocabulary, merger, place);
    if (!merge)
        return SB_OK;
    IO_TRY(LLM_ROOM(&merger->heap, 1));
    const uint64_t candidate = (uint64_t)merge->rank << 32 | (uint32_t)place;
    uint64_t *heap = merger->heap.at;
    size_t at = merger->heap.count++;
    for (; at && heap[(at - 1) / 2] > candidate; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = candidate;
    return SB_OK;
}

static uint64_t take_least(llm_merger *merger) {
    uint64_t *heap = merger->heap.at;
    const size_t count = --merger->heap.count;
    const uint64_t least = heap[0], moved = heap[count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= moved)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return least;
}

static sb_status start_word(const llm_vocabulary *vocabulary, llm_merger *merger, llm_span word) {
    merger->symbols.count = merger->heap.count = 0;
    IO_TRY(LLM_ROOM(&merger->symbols, word.size));
    for (size_t i = 0; i < word.size; i++) {
        const int32_t own = vocabulary->of_byte[(uint8_t)word.at[i]],
                      id = own == LLM_NO_TOKEN ? vocabulary->unknown : own;
        const int32_t place = (int32_t)merger->symbols.count;
        const bool fuses = own == LLM_NO_TOKEN && vocabulary->fuses_unknown && i &&
                           vocabulary->of_byte[(uint8_t)word.at[i - 1]] == LLM_NO_TOKEN;
        if (id != LLM_NO_TOKEN && !fuses)
            merger->symbols.at[merger->symbols.count++] =
                (struct llm_symbol){id, place - 1, place + 1};
    }
    for (size_t place = 0; place < merger->symbols.count; place++)
        IO_TRY(offer(vocabulary, merger, (int32_t)place));
    return SB_OK;
}

sb_status llm_merge_word(const llm_vocabulary *vocabulary, llm_merger *merger, llm_span word,
                         llm_ids *ids) {
    const llm_word *whole = vocabulary->words.count
                                ? bsearch(&(llm_word){word, 0}, vocabulary->words.at,
                                          vocabulary->words.count, sizeof *whole, llm_order_words)
                                : NULL;
    if (whole)
        return LLM_PUSH(ids, whole->id);
    IO_TRY(start_word(vocabulary, merger, word));
    struct llm_symbol *symbols = merger->symbols.at;
    while (merger->heap.count) {
        const uint64_t candidate = take_least(merger);
        const int32_t place = (int32_t)(uint32_t)candidate;
        const llm_merge *merge = merge_at(vocabulary, merger, place);
        if (!merge || (uint64_t)merge->rank != candidate >> 32) /* one of the two has changed */
            continue;
        struct llm_symbol *left = &symbols[place], *right = &symbols[left->next];
        left->id = merge->result;
        left->next = right->next;
        right->id = LLM_NO_TOKEN;
        symbols[left->next].previous = place; /* which may be the spare one */
        IO_TRY(offer(vocabulary, merger, left->previous));
        IO_TRY(offer(vocabulary, merger, place));
    }
    for (size_t place = 0; place < merger->symbols.count; place = (size_t)symbols[place].next)
        IO_TRY(LLM_PUSH(ids, symbols[place].id));
    return SB_OK;
}
