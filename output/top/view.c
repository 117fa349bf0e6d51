#include "output/top/view.h"

#include <curses.h>
#include <limits.h>
#include <string.h>
#include <wctype.h>

#define CONTROL(letter) ((letter)&0x1f)
enum { ESCAPE = 0x1b, DELETE = 0x7f };

const char tw_top_keys[] =
	"Up Down j k   Select a function; also PgUp, PgDn, Home and End\n"
	"Left Right    Sort by another column; also < and >\n"
	"/             Filter by a part of the name, or by a glob\n"
	"Enter         Show the function's callers and histogram\n"
	"s             Take a snapshot of its next call that is slower than its p99\n"
	"S             The same, for a duration that you type\n"
	"a             Show all since the start, or the last interval\n"
	"Space         Freeze the figures, or go on\n"
	"Esc           Go back, stop waiting for a slow call, or clear the filter\n"
	"q Ctrl-C      Quit\n";

const struct tw_activity_row *tw_view_selection(const struct tw_top_view *view,
						const struct tw_activity *activity)
{
	tw_vec_each(row, &activity->rows)
		if (row->function == view->selected)
			return row;
	return activity->rows.len ? activity->rows.items : NULL;
}

void tw_view_say(struct tw_top_view *view, char *message)
{
	free(view->message);
	view->message = message;
}

static void move_by(struct tw_top_view *view, const struct tw_activity *activity, ptrdiff_t rows)
{
	const struct tw_activity_row *row = tw_view_selection(view, activity);
	if (view->page != TW_PAGE_LIST) {
		view->first_line = TW_MAX((ptrdiff_t)view->first_line + rows, 0);
	} else if (row) {
		ptrdiff_t index = TW_MAX(row - activity->rows.items + rows, 0);
		view->selected = activity->rows.items[TW_MIN((size_t)index, activity->rows.len - 1)]
					 .function;
	}
}

static void sort_by_next(struct tw_top_view *view, unsigned step)
{
	view->order = (view->order + step) % TW_ACTIVITY_ORDERS;
	if (view->page == TW_PAGE_LIST)
		view->selected = TW_NO_SELECTION;
}

static void turn_to(struct tw_top_view *view, enum tw_top_page page)
{
	view->page = view->page == page ? TW_PAGE_LIST : page;
	view->first_line = 0;
}

static enum tw_top_action edit(struct tw_top_view *view, wint_t code)
{
	enum tw_top_prompt prompt = view->prompt;
	char *text = prompt == TW_PROMPT_FILTER ? view->filter : view->threshold;
	size_t len = strlen(text), added = 0;
	if (code == DELETE || code == CONTROL('H')) {
		while (len && (text[--len] & 0xc0) == 0x80) // the later bytes of a UTF-8 character
			continue;
	} else if (code == ESCAPE || code == CONTROL('U')) {
		len = 0;
	} else if (iswprint(code) && len + MB_LEN_MAX < TW_TYPED_BYTES) {
		added = wcrtomb(text + len, (wchar_t)code, &(mbstate_t){ 0 });
	}
	text[len + (added <= MB_LEN_MAX ? added : 0)] = '\0';
	if (code == ESCAPE || code == '\n')
		view->prompt = TW_PROMPT_NONE;
	return prompt == TW_PROMPT_THRESHOLD && code == '\n' ? TW_ACTION_CATCH_OVER
							     : TW_ACTION_NONE;
}

// The character that does the same as a special key, or 0.
static wint_t character_for(wint_t special, bool typing)
{
	static const struct {
		wint_t special, character;
	} keys[] = {
		{ KEY_ENTER, '\n' },
		{ KEY_BACKSPACE, DELETE },
		{ KEY_UP, 'k' },
		{ KEY_DOWN, 'j' },
		{ KEY_LEFT, '<' },
		{ KEY_RIGHT, '>' },
		{ KEY_PPAGE, CONTROL('B') },
		{ KEY_NPAGE, CONTROL('F') },
		{ KEY_HOME, 'g' },
		{ KEY_END, 'G' },
		{ KEY_F(1), '?' },
	};
	for (size_t i = 0; i < TW_COUNT(keys); i++)
		if (keys[i].special == special)
			return typing && iswprint(keys[i].character) ? 0 : keys[i].character;
	return 0;
}

static enum tw_top_action go_back(struct tw_top_view *view)
{
	if (view->page != TW_PAGE_LIST)
		turn_to(view, TW_PAGE_LIST);
	else if (view->message)
		return TW_ACTION_CANCEL;
	else
		*view->filter = '\0';
	return TW_ACTION_NONE;
}

// These keys hold on to the selected function, wherever its row moves.
static enum tw_top_action act_on(struct tw_top_view *view, const struct tw_activity_row *row,
				 wint_t code)
{
	if (!row)
		return TW_ACTION_NONE;
	view->selected = row->function;
	if (code == '\n')
		turn_to(view, TW_PAGE_DETAILS);
	if (code == 'S') {
		view->prompt = TW_PROMPT_THRESHOLD;
		*view->threshold = '\0';
	}
	return code == 's' ? TW_ACTION_CATCH : TW_ACTION_NONE;
}

enum tw_top_action tw_view_press(struct tw_top_view *view, const struct tw_activity *activity,
				 struct tw_key key)
{
	wint_t code = key.special ? character_for(key.code, view->prompt) : key.code;
	if (code == CONTROL('C') || code == CONTROL('\\'))
		return TW_ACTION_QUIT;
	if (view->prompt)
		return edit(view, code);
	ptrdiff_t page = (ptrdiff_t)view->list_height;
	switch (code) {
	case 'q':
		return TW_ACTION_QUIT;
	case CONTROL('Z'):
		return TW_ACTION_SUSPEND;
	case ESCAPE:
		return go_back(view);
	case '\n':
	case 's':
	case 'S':
		return act_on(view, tw_view_selection(view, activity), code);
	case 'j':
	case 'k':
		move_by(view, activity, code == 'j' ? 1 : -1);
		break;
	case CONTROL('F'):
	case CONTROL('B'):
		move_by(view, activity, code == CONTROL('F') ? page : -page);
		break;
	case 'G':
	case 'g':
		move_by(view, activity, code == 'G' ? INT_MAX : -INT_MAX);
		break;
	case '>':
	case '<':
		sort_by_next(view, code == '>' ? 1 : TW_ACTIVITY_ORDERS - 1);
		break;
	case '/':
		view->page = TW_PAGE_LIST;
		view->prompt = TW_PROMPT_FILTER;
		view->selected = TW_NO_SELECTION;
		*view->filter = '\0';
		break;
	case 'a':
		view->since_start = !view->since_start;
		break;
	case ' ':
		view->paused = !view->paused;
		break;
	case '?':
	case 'h':
		turn_to(view, TW_PAGE_HELP);
		break;
	}
	return TW_ACTION_NONE;
}
