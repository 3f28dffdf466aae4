#include "html/style.h"

static const char layout[] =
    ":root{--ink:#1b2330;--soft:#5b6675;--rule:#e2e6ec;--paper:#f5f7fa}\n"
    "*{box-sizing:border-box}\n"
    "body{max-width:1200px;margin:0 auto;padding:32px 24px 48px;background:var(--paper);"
    "color:var(--ink);font:14px/1.45 system-ui,'Segoe UI',Helvetica,Arial,sans-serif}\n"
    "h1{margin:0 0 16px;font-size:26px;letter-spacing:-.02em}\n"
    "h2{margin:32px 0 0;font-size:18px}\n"
    "section>p{margin:2px 0 0;color:var(--soft)}\n"
    "nav{display:flex;flex-wrap:wrap;gap:4px 20px;margin-top:14px}\n"
    "a{color:#1f5fd0;text-decoration:none}a:hover{text-decoration:underline}\n"
    "small{display:block;color:var(--soft);font-size:12px;font-weight:400}\n"
    "code{font:11px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace}\n"
    ".cards{display:grid;grid-template-columns:repeat(2,minmax(0,1fr));gap:14px;margin-top:12px}\n"
    "@media(max-width:860px){.cards{grid-template-columns:minmax(0,1fr)}}\n"
    ".card{margin:0;padding:14px 16px;background:#fff;border:1px solid var(--rule);"
    "border-radius:8px;overflow-wrap:anywhere}\n"
    ".wide{grid-column:1/-1}.sheet{align-self:start;padding:0;overflow:auto}\n"
    "@media screen{.capped{max-height:620px}}\n"
    "@media(min-width:1200px){.sheet:not(.capped){overflow:visible}}\n"
    ".summary{display:flex;flex-wrap:wrap;gap:14px}\n"
    ".tile{flex:0 1 130px;display:flex;flex-direction:column;justify-content:center}\n"
    ".tile b{font-size:28px;line-height:1.2}\n"
    "dl.card{flex:1 1 420px;display:grid;grid-template-columns:max-content 1fr;gap:1px 16px;"
    "align-content:center}dt{color:var(--soft)}dd{margin:0}\n"
    ".good{color:#15733f}.bad{color:#c2281f}.warn{color:#946000}.quiet{color:var(--soft)}\n";

static const char tables[] =
    "table{width:100%;border-collapse:separate;border-spacing:0;font-size:13px;"
    "font-variant-numeric:tabular-nums}\n"
    "th,td{padding:6px 12px;text-align:left;vertical-align:top}\n"
    "tbody td{border-top:1px solid var(--rule)}\n"
    "thead{position:sticky;top:0;background:#eef1f6}\n"
    "th{font-size:12px;font-weight:600;overflow-wrap:normal}\n"
    ".name{min-width:220px}.number{text-align:right;white-space:nowrap}\n"
    ".tight{width:1%;white-space:nowrap}.message{width:60%;white-space:pre-wrap}\n"
    ".digest{width:132px;min-width:132px}\n"
    ".pair{display:flex;gap:12px;justify-content:space-between;min-width:220px;font-size:12px}\n"
    ".badge{padding:1px 8px;border:1px solid;border-radius:10px;font-size:11px;font-weight:600;"
    "white-space:nowrap}\n"
    ".matrix th,.matrix td{padding:3px 4px;text-align:center;vertical-align:middle}\n"
    ".matrix .name{min-width:180px;padding-left:12px;text-align:left}\n"
    ".matrix .minor{width:42px;min-width:36px;color:var(--soft);font-size:10px;font-weight:400}\n"
    ".matrix .first{border-left:1px solid #c9d0da}\n"
    ".matrix td.good{background:#e9f6ee}.matrix td.bad{background:#fbdedb;font-weight:700}\n";

/* The colours stay apart under the common kinds of colour blindness, and each has its marker. */
static const char charts[] =
    "figcaption{margin-bottom:6px;font-weight:600}\n"
    "figure>svg{display:block;width:100%;height:auto}\n"
    "text{fill:var(--soft);font-size:11px}text.strong{fill:var(--ink)}\n"
    ".middle{text-anchor:middle}.end{text-anchor:end}\n"
    ".grid{stroke:var(--rule)}.band{fill:var(--paper)}.rule{stroke:#8893a2}\n"
    ".line{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round}\n"
    ".whisker{fill:none;stroke:currentColor;stroke-width:1.3}\n"
    ".bar{fill:currentColor;opacity:.22}\n"
    ".mark{fill:currentColor;stroke:#fff;stroke-width:.8}\n"
    ".under{fill:#1f5fd0;opacity:.05}\n"
    ".legend{display:flex;flex-wrap:wrap;gap:0 14px;justify-content:center;font-size:12px}\n"
    ".legend svg{margin-right:4px;vertical-align:-1px}\n"
    ".c0{color:#1f5fd0}.c1{color:#e08a00}.c2{color:#009e73}.c3{color:#c4609a}\n"
    ".c4{color:#56b4e9}.c5{color:#c94a00}.c6{color:#6b7280}.c7{color:#5b3a9e}\n";

void html_print_style(FILE *out) {
    fputs(layout, out);
    fputs(tables, out);
    fputs(charts, out);
}
