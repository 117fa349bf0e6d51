/* screen.c: each part of the screen is written as plain text, by the code that writes to a pipe,
 * which escapes all names. Its lines are then clipped to the terminal. */
#include "output/top/screen.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <curses.h>
#include <string.h>
#include <sys/ioctl.h>

// How long an Esc may take to turn out to be the start of another key.
#define ESCAPE_DELAY_MS 50
#define MAX_MESSAGE_LINES 3

struct lines {
	struct tw_display display; // writes to `text`
	char *text;
	size_t len;
};

static bool open_lines(struct lines *lines, const struct tw_top_view *view, struct tw_error *err)
{
	lines->display = (struct tw_display){ .stream = open_memstream(&lines->text, &lines->len),
					      .names = view->names,
					      .width = view->names ? COLS : 0 };
	return lines->display.stream || tw_fail_memory(err);
}

static void free_lines(struct lines *lines)
{
	tw_close_file(&lines->display.stream);
	free(lines->text);
}

static const char *text_of(struct lines *lines)
{
	return fflush(lines->display.stream) ? "" : lines->text;
}

static const char *next_line(const char *text)
{
	const char *end = strchrnul(text, '\n');
	return end + (*end != '\0');
}

static size_t count_lines(const char *text)
{
	size_t count = 0;
	for (; *text; text = next_line(text))
		count++;
	return count;
}

// Draws as much of the first line as fits, and returns the first character that did not.
static const char *draw_line(int y, attr_t style, const char *text)
{
	attrset(style);
	mvhline(y, 0, ' ' | style, COLS);
	uint32_t code;
	for (size_t len, x = 0; *text && *text != '\n' && (len = tw_utf8_next(text, &code));
	     text += len) {
		wchar_t wide = wcwidth((wchar_t)code) < 0 ? L'?' : (wchar_t)code;
		if ((x += wcwidth(wide)) > (size_t)COLS)
			break;
		addnwstr(&wide, 1);
	}
	attrset(A_NORMAL);
	return text;
}

// Draws lines from `y` until before `end`, and returns the next `y`.
static int draw_lines(int y, int end, attr_t first_style, const char *text)
{
	for (attr_t style = first_style; *text && y < end; text = next_line(text), style = A_NORMAL)
		draw_line(y++, style, text);
	return y;
}

static bool draw_rows(int y, int end, const struct tw_top_view *view,
		      const struct tw_activity *activity, size_t first, size_t count,
		      struct tw_error *err)
{
	tw_cleanup(free_lines) struct lines lines = { 0 };
	tw_cleanup(tw_table_destroy) struct tw_table *table = NULL;
	if (!open_lines(&lines, view, err) ||
	    !tw_top_table_open(&lines.display, activity->until->summary.unit, view->order, &table,
			       err))
		return false;
	for (size_t i = first; i < first + count; i++)
		if (!tw_top_table_row(&lines.display, table, activity, &activity->rows.items[i],
				      err))
			return false;
	if (!tw_table_finish(table, err))
		return false;
	const char *text = text_of(&lines);
	const struct tw_activity_row *selected = tw_view_selection(view, activity);
	y = draw_lines(y, TW_MIN(y + 1, end), A_BOLD, text);
	for (size_t i = first; i < first + count && y < end; i++) {
		const struct tw_activity_row *row = &activity->rows.items[i];
		text = next_line(text);
		draw_line(y++, row == selected ? A_REVERSE : row->idle ? A_DIM : A_NORMAL, text);
	}
	return true;
}

static bool draw_list(int y, int end, struct tw_top_view *view, const struct tw_activity *activity,
		      struct tw_error *err)
{
	size_t height = view->list_height, count = TW_MIN(activity->rows.len, height);
	const struct tw_activity_row *selected = tw_view_selection(view, activity);
	if (!selected) {
		draw_lines(y, end, A_NORMAL,
			   *view->filter ? "No function matches the filter." : "");
		return true;
	}
	size_t index = selected - activity->rows.items;
	view->first_row = TW_MIN(view->first_row, TW_MIN(index, activity->rows.len - count));
	if (index >= view->first_row + height)
		view->first_row = index + 1 - height;
	return draw_rows(y, end, view, activity, view->first_row, count, err);
}

static void draw_scrolled(int y, int end, struct tw_top_view *view, const char *text)
{
	size_t count = count_lines(text), height = TW_MAX(end - y, 0);
	view->first_line = TW_MIN(view->first_line, count - TW_MIN(count, height));
	for (size_t i = 0; i < view->first_line; i++)
		text = next_line(text);
	draw_lines(y, end, A_NORMAL, text);
}

static bool draw_details(int y, int end, struct tw_top_view *view,
			 const struct tw_activity *activity, struct tw_error *err)
{
	const struct tw_activity_row *row = tw_view_selection(view, activity);
	if (!row)
		return true;
	tw_cleanup(free_lines) struct lines lines = { 0 };
	if (!draw_rows(y, end, view, activity, row - activity->rows.items, 1, err) ||
	    !open_lines(&lines, view, err) || !tw_top_details(&lines.display, activity, row, err))
		return false;
	draw_scrolled(y + 2, end, view, text_of(&lines));
	return true;
}

static void write_last_line(const struct tw_display *display, const struct tw_top_view *view)
{
	if (view->prompt == TW_PROMPT_FILTER)
		tw_display_line(display, TW_STYLE_PLAIN, "Filter: %s_", view->filter);
	else if (view->prompt == TW_PROMPT_THRESHOLD)
		tw_display_line(display, TW_STYLE_PLAIN, "Snapshot a call slower than: %s_",
				view->threshold);
	else
		tw_display_line(display, TW_STYLE_PLAIN,
				"%s%s%s%s%s  s snapshot  a %s  ? help  q quit",
				view->paused ? "FROZEN  " : "", *view->filter ? "/" : "",
				view->filter, *view->filter ? "  " : "",
				view->page == TW_PAGE_LIST ? "←→ sort  / filter  Enter details"
							   : "Esc back",
				view->since_start ? "interval" : "since start");
}

// A message may hold a command to copy, so it wraps. Returns the `y` at which it starts.
static int draw_message(int end, const char *text)
{
	int width = TW_MAX(COLS, 1);
	int height =
		TW_MIN(((int)tw_text_print(NULL, text) + width - 1) / width, MAX_MESSAGE_LINES);
	for (int y = TW_MAX(end - height, 0); y < end; y++)
		text = draw_line(y, A_BOLD, text);
	return end - height;
}

bool tw_screen_draw(struct tw_top_view *view, const struct tw_top_subject *subject,
		    const struct tw_activity *activity, struct tw_error *err)
{
	tw_cleanup(free_lines) struct lines heading = { 0 }, last = { 0 };
	tw_cleanup(tw_free) char *message = tw_text_printable(view->message ? view->message : "");
	if (!message || !open_lines(&heading, view, err) || !open_lines(&last, view, err))
		return tw_fail_memory(err);
	erase();
	write_last_line(&last.display, view);
	draw_line(LINES - 1, A_REVERSE, text_of(&last));
	int end = draw_message(LINES - 1, message);
	tw_top_heading(&heading.display, subject, activity);
	int y = draw_lines(0, end, A_BOLD, text_of(&heading)) + 1;
	view->list_height = TW_MAX(end - y - 1, 1);
	if (view->page == TW_PAGE_HELP)
		draw_scrolled(y, end, view, tw_top_keys);
	else if (!(view->page == TW_PAGE_LIST ? draw_list : draw_details)(y, end, view, activity,
									  err))
		return false;
	refresh();
	return true;
}

bool tw_screen_open(FILE *output, FILE *input, struct screen **out, struct tw_error *err)
{
	*out = newterm(NULL, output, input);
	if (!*out)
		return tw_fail(err, TW_UNAVAILABLE, "check TERM, or pipe the output into cat",
			       "cannot draw on this terminal");
	raw();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	tw_screen_reset(output);
	return true;
}

void tw_screen_close(struct screen **screen)
{
	if (!*screen)
		return;
	endwin();
	delscreen(tw_take(*screen));
}

void tw_screen_reset(FILE *output)
{
	struct winsize size;
	if (!ioctl(fileno(output), TIOCGWINSZ, &size) && size.ws_row && size.ws_col)
		resize_term(size.ws_row, size.ws_col);
	reset_prog_mode();
	clearok(curscr, true);
}

bool tw_screen_read_key(struct tw_key *out)
{
	int kind = get_wch(&out->code);
	out->special = kind == KEY_CODE_YES;
	if (kind == OK && out->code == ('L' & 0x1f))
		clearok(curscr, true);
	return kind != ERR;
}
