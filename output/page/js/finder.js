// finder.js: makes the calls of some functions stand out, steps through them, and says where they
// are if none is in view.
import { byId } from './dom.js';
import { showBound, showCount } from './format.js';
import { bisect, MERGED, trackOf } from './spans.js';

export class Finder {
  /** @param {import('./app.js').App} app */
  constructor(app) {
    this.app = app;
    /** The function that was chosen in the table, which overrides the search; or -1. */
    this.chosen = -1;
    /** @type {number[]} spans, in the page's order */
    this.found = [];
  }

  /** Merged calls cannot be found, so there may be more. */
  showFound() {
    return showBound(showCount(this.found.length), this.app.recording.merging);
  }

  /** @param {number} chosen */
  highlight(chosen) {
    const { chart, search, recording: { functions, spans, counted } } = this.app;
    const wanted = chart.highlight =
      chosen < 0 ? search.matches : Uint8Array.from(functions, (_, fn) => Number(fn === chosen));
    this.chosen = chosen;
    this.found = [];
    for (let i = 0; wanted && i < counted; i++) {
      if (wanted[spans.fn[i]] && !(spans.flags[i] & MERGED)) this.found.push(i);
    }
    const count = counted ? `${this.showFound()} found` : '';
    byId('found').textContent =
      !search.matches || chosen >= 0 ? '' : search.matchesAny() ? count : 'no match';
    this.app.status.clear();
    chart.redraw();
  }

  /** Choosing a function again ends its standing out. @param {number} fn */
  choose(fn) {
    this.highlight(fn === this.chosen ? -1 : fn);
    this.app.showFunction(fn);
  }

  /** The place in `found` of the call after the selected one, or before it.
   * @param {boolean} backwards */
  next(backwards) {
    const { found, app: { timeline: { selected }, snapshot } } = this, count = found.length;
    const from = selected >= 0 ? selected : snapshot.tracks[0].first - 0.5;
    const after = bisect(0, count, i => (backwards ? found[i] >= from : found[i] > from));
    return (after + (backwards ? count - 1 : 0)) % count;
  }

  /** @param {number} at in `found` */
  goTo(at) {
    const { app, found } = this;
    if (this.chosen < 0) {
      byId('found').textContent = `${showCount(at + 1)} of ${this.showFound()}`;
    }
    app.enterSnapshotOf(found[at]);
    app.timeline.zoomToSee(found[at]);
  }

  /** @param {boolean} backwards */
  findNext(backwards) {
    if (this.found.length) this.goTo(this.next(backwards));
  }

  /** @param {Uint8Array} wanted */
  isAnyInView(wanted) {
    const { view } = this.app.chart;
    return view.lanes.some(lane => lane.rowsOf(wanted).some(row => {
      const span = row[lane.seek(row, view.from)];
      return span !== undefined && lane.left(span) <= view.from + view.length;
    }));
  }

  /** What to say if nothing stands out in the chart.
   * @returns {import('./status.js').Message | undefined} */
  message() {
    const { found, app: { chart, recording, snapshot, search, tab } } = this;
    if (!chart.highlight || this.isAnyInView(chart.highlight)) return undefined;
    const text = search.input.value.trim();
    if (!chart.highlight.includes(1)) return [`No function's name holds “${text}”.`];
    const what = this.chosen < 0 ? `that matches “${text}”`
      : `of ${recording.functions[this.chosen].name}`;
    if (!found.length) {
      const why = recording.merging ? ', unless among the merged ones' : '';
      return [`The ${tab === 'flame' ? 'view' : 'timeline'} shows no call ${what}${why}.`];
    }
    const here = found.findIndex(span => span >= snapshot.tracks[0].first);
    const at = Math.max(here, 0), number = trackOf(recording, found[at]).snapshot;
    if (number === snapshot.number) {
      return [`No call ${what} is in view.`, ['Go to one', () => this.goTo(at)]];
    }
    return [`This snapshot has no call ${what}; others have ${this.showFound()}.`,
      [`Go to snapshot ${number}`, () => this.goTo(at)]];
  }
}
