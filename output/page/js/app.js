// app.js: what the page is showing, and the moves between its views and panels.
import { answerFor, answerText, comparedLanes, magnificationFor } from './answer.js';
import { Chart } from './chart.js';
import { CUT_END, trackOf } from './data.js';
import { pathDetails, snapshotDetails, spanDetails, tooltipFor } from './details.js';
import { button, byId, element } from './dom.js';
import { showExact, showTime } from './format.js';
import { Gestures } from './gestures.js';
import { Histogram } from './histogram.js';
import { Lane, threadLanes } from './lanes.js';
import { showLegend } from './marks.js';
import { Overview } from './overview.js';
import { Search } from './search.js';
import { flameGraph } from './sums.js';
import { FunctionTable } from './table.js';
import { Theme } from './theme.js';
import { Viewport } from './viewport.js';

/**
 * @typedef {import('./data.js').Recording} Recording
 * @typedef {import('./data.js').Snapshot} Snapshot
 * @typedef {'timeline' | 'compare' | 'flame'} Tab
 */

/** @type {Tab[]} */
export const TABS = ['timeline', 'compare', 'flame'];
// How many spans lead up to a trigger that fired at an entry, in the first view of it.
const LEAD_UP = 150;

/** The one with the slowest trigger call, or else the first with a trigger.
 * @param {Recording} recording */
function firstSnapshot({ snapshots, spans }) {
  /** @param {Snapshot} snapshot */
  const rank = ({ trigger }) => (trigger < 0 ? -1 : spans.callTime(trigger));
  return snapshots.reduce((best, snapshot) => (rank(snapshot) > rank(best) ? snapshot : best));
}

export class App {
  /** @param {Recording} recording @param {boolean} dark */
  constructor(recording, dark) {
    this.recording = recording;
    this.snapshot = firstSnapshot(recording);
    /** @type {Tab} */
    this.tab = 'timeline';
    this.timeline = this.snapshotView();
    /** @type {Viewport | undefined} */
    this.comparison = undefined;
    /** @type {(ReturnType<flameGraph> & {view: Viewport}) | undefined} */
    this.flame = undefined;

    const theme = new Theme(recording.functions, dark);
    this.chart = new Chart(recording, theme, this.timeline, () => this.drawn());
    this.overview = new Overview(this.chart);
    this.gestures = new Gestures(this.chart, {
      select: span => this.select(span),
      describe: span => tooltipFor(recording, this.spans(), span),
    });
    this.table = new FunctionTable(this.chart, fn => this.chooseFunction(fn));
    this.histogram = new Histogram(recording, span => this.goTo(span));
    this.search = new Search(recording, matches => this.filter(matches),
      backwards => this.findNext(backwards));
    this.table.show();
    showLegend(recording, theme);
    this.showSnapshot(this.snapshot);
  }

  snapshotView() {
    return new Viewport(threadLanes(this.recording.spans, this.snapshot), this.snapshot.trigger);
  }

  /** Those that the chart is showing. */
  spans() {
    return this.chart.view.lanes[0].spans;
  }

  drawn() {
    const { view } = this.chart, { unit } = this.recording;
    this.overview.draw();
    const range = byId('range');
    range.textContent = `${showTime(view.length, unit)} in view`;
    Object.assign(range.dataset, { from: view.from, length: view.length });
    byId('measured').textContent =
      view.measure ? `Measured ${showExact(view.measure.length, unit)}` : '';
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    this.chart.theme = new Theme(this.recording.functions, dark);
    showLegend(this.recording, this.chart.theme);
    this.table.show();
    this.select(this.chart.view.selected);
  }

  /** @param {Snapshot} snapshot */
  showSnapshot(snapshot) {
    if (snapshot !== this.snapshot) {
      this.snapshot = snapshot;
      this.timeline = this.snapshotView();
      this.comparison = undefined;
    }
    const answer = this.recording.answers.find(({ slow }) => slow === snapshot.trigger);
    /** @type {HTMLSelectElement} */ (byId('snapshot')).value = String(snapshot.number);
    byId('verdict-text').textContent = answer?.sentences.slice(0, 2).join(' ') ?? '';
    byId('go-trigger').hidden = snapshot.trigger < 0;
    if (snapshot.trigger >= 0) this.fitTrigger();
    this.showTab(this.tab);
  }

  /** With the tail calls that follow it. @param {number} span @returns {[number, number]} */
  timesOfCall(span) {
    const [start] = this.timeline.timesOf(span);
    return [start, start + this.recording.spans.tracedTime(span)];
  }

  /** A trigger that fired at an entry has not run yet, so it is what came before that matters. */
  fitTrigger() {
    const view = this.timeline, { trigger } = this.snapshot;
    const [start, end] = this.timesOfCall(trigger);
    const lead = Math.max(trigger - LEAD_UP, view.laneOf(trigger)?.first ?? 0);
    view.fit(this.recording.spans.flags[trigger] & CUT_END ? view.timesOf(lead)[0] : start, end);
    view.selected = trigger;
  }

  goToTrigger() {
    if (this.snapshot.trigger < 0) return;
    this.fitTrigger();
    this.showTab('timeline');
  }

  /** @param {number} span @param {boolean} toScale */
  compareView(span, toScale = false) {
    const { recording } = this, answer = answerFor(recording, span);
    const factor = magnificationFor(recording, answer);
    byId('answer').replaceChildren(...answerText(recording, answer));
    if (factor > 1) {
      const label = toScale ? 'Magnify the typical call' : 'Draw both to one scale';
      byId('answer').append(button(label, () => this.compare(span, !toScale)));
    }
    const lanes = comparedLanes(recording, answer, toScale ? 1 : factor);
    const view = new Viewport(lanes, this.snapshot.trigger);
    view.selected = span;
    return view;
  }

  /** @param {number} span @param {boolean} toScale */
  compare(span, toScale = false) {
    this.comparison = this.compareView(span, toScale);
    this.showTab('compare');
  }

  /** The trigger call; or else the selected one, or the slowest of the histogram's function. */
  callToCompare() {
    const { selected, trigger, lanes } = this.timeline;
    const candidates = [trigger, selected, this.histogram.callAt(1)];
    return candidates.find(span => span >= 0) ?? lanes[0].first;
  }

  flameView() {
    if (!this.flame) {
      const graph = flameGraph(this.recording), { spans } = graph;
      const lane = new Lane(spans, 0, spans.count, 'All calls in this page',
        'merged by call path; widths are total time, not order', 0);
      this.flame = { ...graph, view: new Viewport([lane], -1) };
    }
    return this.flame.view;
  }

  /** @param {Tab} tab */
  showTab(tab) {
    const { chart } = this;
    this.tab = tab;
    if (tab === 'compare') chart.view = this.comparison ??= this.compareView(this.callToCompare());
    else chart.view = tab === 'flame' ? this.flameView() : this.timeline;
    for (const each of TABS) byId(`tab-${each}`).ariaSelected = String(each === tab);
    byId('answer').hidden = tab !== 'compare';
    byId('verdict').hidden = tab !== 'timeline' || !byId('verdict-text').textContent;
    this.gestures.unhover();
    chart.scrollToSpan(chart.view.selected);
    this.select(chart.view.selected);
  }

  /** @param {number} span */
  detailsOf(span) {
    const { recording, flame, chart } = this, fn = this.spans().fn[span];
    const { name } = recording.functions[fn];
    const heading = element('h2', { class: 'name' }, chart.theme.swatch(fn), name);
    if (flame && this.tab === 'flame') {
      return [heading, ...pathDetails(recording, flame, span, flame.view.lanes[0].until)];
    }
    const actions = [button('Fit', () => this.fitSelection())];
    if (this.tab === 'timeline') {
      actions.push(button('Compare with a typical call', () => this.compare(span)));
    } else if (span < recording.counted) {
      actions.push(button('Show in the timeline', () => this.goTo(span)));
    }
    return [heading, ...spanDetails(recording, span), ...actions];
  }

  /** @param {number} span of the chart's view, or -1 */
  select(span) {
    this.chart.view.selected = span;
    this.chart.redraw();
    byId('details').replaceChildren(...span >= 0 ? this.detailsOf(span)
      : [element('h2', {}, `Snapshot ${this.snapshot.number}`), ...snapshotDetails(this.snapshot)]);
    if (span >= 0) this.showFunction(this.spans().fn[span]);
    this.histogram.mark(this.tab === 'flame' ? -1 : span);
  }

  /** Selects a span and brings it into view. @param {number} span */
  step(span) {
    if (span < 0) return;
    this.chart.view.reveal(span);
    this.chart.scrollToSpan(span);
    this.select(span);
  }

  /** @param {number} span in any snapshot */
  enterSnapshotOf(span) {
    const number = trackOf(this.recording, span).snapshot;
    const snapshot = this.recording.snapshots.find(each => each.number === number);
    this.tab = 'timeline';
    if (snapshot && snapshot !== this.snapshot) this.showSnapshot(snapshot);
    this.timeline.selected = span;
    this.showTab('timeline');
  }

  /** Fills the timeline with a call. @param {number} span in any snapshot */
  goTo(span) {
    this.enterSnapshotOf(span);
    this.timeline.fit(...this.timesOfCall(span));
  }

  fitSelection() {
    const { view } = this.chart;
    if (view.measure) view.fit(view.measure.from, view.measure.until);
    else if (view.selected >= 0) view.fit(...view.timesOf(view.selected));
    this.chart.redraw();
  }

  fitAll() {
    const { view } = this.chart;
    view.show(view.whole.from, view.whole.length);
    this.chart.redraw();
  }

  /** @param {number} fn */
  showFunction(fn) {
    this.table.mark(fn);
    this.histogram.show(fn);
  }

  /** Makes a function's calls stand out; choosing it again ends that. @param {number} fn */
  chooseFunction(fn) {
    const { chart, table } = this;
    const again = chart.highlight !== table.filter && chart.highlight?.[fn];
    chart.highlight =
      again ? table.filter : Uint8Array.from(this.recording.functions, (_, i) => Number(i === fn));
    this.showFunction(fn);
    chart.redraw();
  }

  /** @param {Uint8Array | null} matches by function */
  filter(matches) {
    this.chart.highlight = this.table.filter = matches;
    this.table.show();
    this.chart.redraw();
  }

  /** @param {boolean} backwards */
  findNext(backwards) {
    const { selected } = this.timeline;
    const from = selected >= 0 ? selected : this.snapshot.tracks[0].first - 1;
    const span = this.search.step(from, backwards);
    if (span < 0) return;
    this.enterSnapshotOf(span);
    this.timeline.reveal(span);
  }

  /** Undoes one thing at a time, the most passing first. */
  escape() {
    const { chart } = this;
    if (chart.view.measure) chart.view.measure = null;
    else if (chart.highlight) this.search.clear();
    else this.select(-1);
    chart.redraw();
  }
}
