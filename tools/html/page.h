/* One self-contained page, built in memory. Nothing that adds to it returns a status: a lack of
 * memory is remembered, and html_page_save reports it. */
#ifndef SB_HTML_PAGE_H
#define SB_HTML_PAGE_H

#include "html/text.h"
#include "samebits.h"

#include <stdbool.h>

enum { HTML_MAX_SECTIONS = 16 };

typedef struct html_section {
    const char *id, *title;
    const char *introduction; /* or NULL */
} html_section;

typedef struct html_page {
    FILE *out;
    bool out_of_memory;
    /* The rest is private. */
    char *bytes;
    size_t size, links_offset;
    const html_section *sections[HTML_MAX_SECTIONS];
    int section_count;
} html_page;

/* What is written before the first section is the header. The page must stay where it is. */
sb_status html_page_open(html_page *page, const char *title);

/* Starts `section` unless it is the current one. Calling this before each item leaves out a
 * section that has none. `section` must outlive the page. */
void html_page_enter(html_page *page, const html_section *section);

/* As calloc, and the page remembers a failure. */
void *html_page_allocate(html_page *page, size_t count, size_t size);

/* Writes the file, with links to the sections after the header, and releases the page. */
sb_status html_page_save(html_page *page, const char *path);

#endif
