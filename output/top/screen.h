/* screen.h: draws a view of `top` with ncurses, and reads keys. For one thread at a time. */
#pragma once

#include "output/top/tables.h"
#include "output/top/view.h"

struct screen; // ncurses' SCREEN

// Takes over the terminal, in raw mode. The locale must be a UTF-8 one.
bool tw_screen_open(FILE *output, FILE *input, struct screen **out, struct tw_error *err);
void tw_screen_close(struct screen **screen);
// Takes on the terminal's size and sets its modes anew. The next drawing repaints all of it.
void tw_screen_reset(FILE *output);
// False if no key is waiting.
bool tw_screen_read_key(struct tw_key *out);
// Also scrolls the view, so that its selection shows.
bool tw_screen_draw(struct tw_top_view *view, const struct tw_top_subject *subject,
		    const struct tw_activity *activity, struct tw_error *err);
