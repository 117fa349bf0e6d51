/* view.h: what the screen of `top` shows, and how each key changes that. */
#pragma once

#include "analysis/live/activity.h"
#include "image/symbols/short_names.h"

#include <wchar.h>

#define TW_TYPED_BYTES 128
#define TW_NO_SELECTION UINT32_MAX

enum tw_top_page { TW_PAGE_LIST, TW_PAGE_DETAILS, TW_PAGE_HELP };
enum tw_top_prompt { TW_PROMPT_NONE, TW_PROMPT_FILTER, TW_PROMPT_THRESHOLD };

struct tw_top_view {
	enum tw_top_page page;
	enum tw_activity_order order;
	char filter[TW_TYPED_BYTES];
	bool since_start, paused;
	// A function. Until one is chosen, the first row is selected.
	uint32_t selected;
	size_t first_row, list_height; // as last drawn
	size_t first_line;             // of a page other than the list
	enum tw_top_prompt prompt;
	char threshold[TW_TYPED_BYTES];
	struct tw_short_names *names; // null for full names
	char *message;                // untrusted; or null
};

// What a key asks of the recording.
enum tw_top_action {
	TW_ACTION_NONE,
	TW_ACTION_QUIT,
	TW_ACTION_SUSPEND,
	TW_ACTION_CATCH,      // the selected function's next slow call
	TW_ACTION_CATCH_OVER, // the same, for the view's `threshold`
	TW_ACTION_CANCEL,
};

// As ncurses' get_wch gives it.
struct tw_key {
	wint_t code;
	bool special; // `code` is a KEY_ constant
};

// `activity` is what is on the screen.
enum tw_top_action tw_view_press(struct tw_top_view *view, const struct tw_activity *activity,
				 struct tw_key key);
// Null if there are no rows.
const struct tw_activity_row *tw_view_selection(const struct tw_top_view *view,
						const struct tw_activity *activity);
// Takes the message, which may be null.
void tw_view_say(struct tw_top_view *view, char *message);

extern const char tw_top_keys[]; // a line for each
