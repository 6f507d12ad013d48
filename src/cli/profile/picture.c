// The chip as an SVG picture, once for each NoC, with each tile, bank and link shaded by how busy it was.
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "cli/profile/profile.h"

enum { PITCH = 44, BOX = 26, MARGIN = 30, HEADING = 40, LEGEND = 70 };
enum { PANEL_WIDTH = PEN_LOAD_WIDTH * PITCH + MARGIN, PANEL_HEIGHT = PEN_LOAD_HEIGHT * PITCH + HEADING };
enum { TILE_HUE = 210, BANK_HUE = 140, LINK_HUE = 10 };

static const double IDLE = 0.005; // a link that is less busy is grey

static double share(const profile *p, pen_xy at, unsigned part) {
    return fmin(1, (double)p->drawn_load.cycles[at.y][at.x][part] / (double)p->drawn_cycles);
}

static double link_share(const profile *p, pen_xy at, unsigned noc, unsigned axis) {
    return share(p, at, (noc ? PEN_LOAD_NOC1 : PEN_LOAD_NOC0) + axis);
}

static double lightness(double busy) {
    return 94 - 56 * busy;
}

// As 0xRRGGBB, since many viewers of SVG do not know hsl(). The last two are percentages.
static unsigned colour(double hue, double saturation, double light) {
    unsigned rgb = 0;
    double reach = saturation / 100 * fmin(light, 100 - light);
    for (int offset = 12; offset > 0; offset -= 4) {
        double turn = fmod(offset + hue / 30, 12), level = light - reach * fmax(-1, fmin(fmin(turn - 3, 9 - turn), 1));
        rgb = rgb << 8 | (unsigned)(level * 2.55 + 0.5);
    }
    return rgb;
}

// NoC 0 flows right and down, and NoC 1 left and up, so each link is drawn on the side that it comes from.
static void draw_links(const profile *p, FILE *svg, pen_xy at, unsigned noc) {
    int step = noc ? 1 : -1;
    for (unsigned axis = 0; axis < 2; axis++) {
        double busy = link_share(p, at, noc, axis);
        fprintf(svg, "<path d='M%d %d%c%d' stroke='#%06x' stroke-width='%.1f'><title>%.0f%%</title></path>\n",
                at.x * PITCH + (axis ? 0 : step * BOX / 2), at.y * PITCH + (axis ? step * BOX / 2 : 0),
                axis ? 'v' : 'h', step * (PITCH - BOX),
                colour(LINK_HUE, busy < IDLE ? 0 : 85, lightness(sqrt(busy)) - 4), 1 + (BOX - 1) * busy, 100 * busy);
    }
}

static double busiest_link(const profile *p, unsigned noc) {
    double most = 0;
    for (pen_xy at = {0}; at.y < PEN_LOAD_HEIGHT; at.y++)
        for (at.x = 0; at.x < PEN_LOAD_WIDTH; at.x++)
            most = fmax(most, fmax(link_share(p, at, noc, 0), link_share(p, at, noc, 1)));
    return most;
}

static const char *label_of(pen_tile_kind kind) {
    switch (kind) {
    case PEN_KIND_PCIE: return "PCIe";
    case PEN_KIND_ARC: return "ARC";
    case PEN_KIND_ETHERNET: return "Eth";
    case PEN_KIND_L2CPU: return "CPU";
    case PEN_KIND_SECURITY: return "Sec";
    case PEN_KIND_DISABLED: return "off";
    default: return "";
    }
}

static void draw_place(const profile *p, FILE *svg, pen_xy at) {
    pen_tile_kind kind = p->total.places[at.y][at.x].kind;
    bool is_bank = kind == PEN_KIND_DRAM, has_load = is_bank || kind == PEN_KIND_TENSIX;
    double busy = has_load ? share(p, at, is_bank ? PEN_LOAD_BANK : PEN_LOAD_MATRIX) : 0;
    fprintf(svg, "<rect x='%d' y='%d' width='%d' height='%d' rx='3' fill='#%06x'/>\n", at.x * PITCH - BOX / 2,
            at.y * PITCH - BOX / 2, BOX, BOX,
            colour(is_bank ? BANK_HUE : TILE_HUE, has_load ? 60 : 0, lightness(busy)));
    if (has_load)
        fprintf(svg, "<text x='%d' y='%d' text-anchor='middle' font-size='11' fill='%s'>%.0f</text>\n", at.x * PITCH,
                at.y * PITCH + 4, busy > 0.7 ? "white" : "black", 100 * busy);
    else if (*label_of(kind))
        fprintf(svg, "<text x='%d' y='%d' text-anchor='middle' font-size='9' fill='#888'>%s</text>\n", at.x * PITCH,
                at.y * PITCH + 3, label_of(kind));
}

static void write_text(FILE *svg, const char *text) {
    for (; *text; text++)
        fprintf(svg, strchr("<>&", *text) ? "&#%d;" : "%c", *text);
}

static void draw_legend(const profile *p, FILE *svg) {
    fprintf(svg, "<text x='%d' y='%d'>Percent of the %llu modelled cycles of ", MARGIN, PANEL_HEIGHT + LEGEND - 34,
            (unsigned long long)p->drawn_cycles);
    write_text(svg, p->drawn_name ? profile_text_of(p->drawn_name).text : "all kernels, without transfers");
    fprintf(svg,
            ".</text>\n<text x='%d' y='%d'>Blue: a tile's matrix unit. Green: a DRAM bank, at each of its three "
            "endpoints. Red: a link, as wide as a tile when full.</text>\n",
            MARGIN, PANEL_HEIGHT + LEGEND - 14);
}

void profile_draw(const profile *p, FILE *svg) {
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='15'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            2 * PANEL_WIDTH + MARGIN, PANEL_HEIGHT + LEGEND);
    for (unsigned noc = 0; noc < 2; noc++) {
        fprintf(svg,
                "<g transform='translate(%u %d)'>\n<text x='%d' y='%d' font-weight='bold'>NoC %u, flowing %s: its "
                "busiest link is at %.0f%%</text>\n",
                MARGIN + BOX / 2 + noc * PANEL_WIDTH, HEADING + PITCH / 2, -BOX / 2, -HEADING, noc,
                noc ? "left and up" : "right and down", 100 * busiest_link(p, noc));
        for (pen_xy at = {0}; at.y < PEN_LOAD_HEIGHT; at.y++) {
            for (at.x = 0; at.x < PEN_LOAD_WIDTH; at.x++) {
                draw_links(p, svg, at, noc);
                draw_place(p, svg, at);
            }
        }
        fputs("</g>\n", svg);
    }
    draw_legend(p, svg);
    fputs("</svg>\n", svg);
}
