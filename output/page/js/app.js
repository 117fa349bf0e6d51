// app.js: what the page is showing, and the moves between its views and panels.
import { Address } from './address.js';
import { Chart } from './chart.js';
import { Comparison } from './comparison.js';
import { pathDetails, snapshotDetails, spanDetails, tooltipFor } from './details.js';
import { button, byId, element } from './dom.js';
import { Figures } from './figures.js';
import { Finder } from './finder.js';
import { flameView } from './flame.js';
import { showTime } from './format.js';
import { Gestures } from './gestures.js';
import { noticeFor, showNotice } from './header.js';
import { Histogram } from './histogram.js';
import { showLegend } from './legend.js';
import { Overview } from './overview.js';
import { labelOf } from './painter.js';
import { Search } from './search.js';
import {
  callToCompare, firstSnapshot, snapshotView, timesOfCall, viewTrigger,
} from './snapshot.js';
import { isCall, trackOf } from './spans.js';
import { Status } from './status.js';
import { FunctionTable } from './table.js';
import { Theme } from './theme.js';

/**
 * @typedef {import('./types.js').Recording} Recording
 * @typedef {import('./types.js').Snapshot} Snapshot
 * @typedef {import('./viewport.js').Viewport} Viewport
 * @typedef {'timeline' | 'compare' | 'flame'} Tab
 */

/** @type {Tab[]} */
export const TABS = ['timeline', 'compare', 'flame'];

export class App {
  /** @param {Recording} recording @param {boolean} dark */
  constructor(recording, dark) {
    this.recording = recording;
    /** @type {Tab[]} */
    this.tabs = recording.counted ? TABS : ['flame'];
    this.tab = this.tabs[0];
    this.snapshot = firstSnapshot(recording);
    /** @type {Map<Snapshot, Viewport>} so that each is found as it was left */
    this.timelines = new Map();
    /** @type {Comparison | undefined} */
    this.comparison = undefined;
    /** @type {Viewport | undefined} */
    this.flame = undefined;
    this.figures = new Figures(recording, recording.profiles[0]);

    const theme = new Theme(recording.functions, dark);
    this.chart = new Chart(recording, theme, this.timeline, () => this.drawn());
    this.overview = new Overview(this.chart);
    this.status = new Status(this.chart);
    this.gestures = new Gestures(this.chart, {
      select: span => this.select(span),
      describe: found => tooltipFor(recording, found),
    });
    this.finder = new Finder(this);
    this.table = new FunctionTable(fn => this.finder.choose(fn));
    this.histogram = new Histogram(this.figures, span => (span >= 0 ? this.goTo(span)
      : this.status.say('The timeline holds none of the calls of that bar.')));
    this.search = new Search(recording, matches => {
      this.table.filter = matches;
      this.table.show();
      this.finder.highlight(-1);
    });
    this.address = new Address(this);
    for (const tab of TABS) byId(`tab-${tab}`).hidden = !this.tabs.includes(tab);
    showLegend(recording, theme);
    this.showFigures();
    this.showSnapshot(this.snapshot);
  }

  get timeline() {
    const view = this.timelines.get(this.snapshot) ?? snapshotView(this.recording, this.snapshot);
    this.timelines.set(this.snapshot, view);
    return view;
  }

  drawn() {
    const { view } = this.chart, range = byId('range');
    this.overview.draw();
    const lengths = new Set(view.lanes.map(lane => view.length / lane.magnified));
    range.textContent =
      `${[...lengths].map(time => showTime(time, this.recording.unit)).join(' and ')} in view`;
    Object.assign(range.dataset, { from: view.from, length: view.length });
    this.status.update(this.finder.message());
    this.address.writeSoon();
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    this.chart.theme = new Theme(this.recording.functions, dark);
    showLegend(this.recording, this.chart.theme);
    this.showFigures();
    this.select(this.chart.view.selected);
  }

  showFigures() {
    const { figures, recording } = this, { profiles } = recording;
    showNotice(noticeFor(recording, figures.profile));
    Object.assign(byId('sums'),
      { hidden: profiles.length < 2, selectedIndex: profiles.indexOf(figures.profile) });
    Object.assign(byId('on-cpu'), { checked: figures.onCpu });
    byId('on-cpu-label').hidden = !figures.hasWaits;
    byId('uneven').textContent = figures.warning;
    this.table.fill(figures, this.chart.theme);
  }

  /** @param {import('./types.js').Profile} profile @param {boolean} [onCpu] */
  setFigures(profile, onCpu) {
    this.figures = new Figures(this.recording, profile, onCpu);
    this.flame = this.comparison = undefined;
    this.showFigures();
    if (this.histogram.fn >= 0) this.showFunction(this.histogram.fn);
    this.showTab(this.tab);
  }

  /** @param {Snapshot} snapshot */
  showSnapshot(snapshot) {
    this.snapshot = snapshot;
    const answer = this.recording.answers.find(({ slow }) => slow === snapshot.trigger);
    /** @type {HTMLSelectElement} */ (byId('snapshot')).value = String(snapshot.number);
    byId('verdict-text').textContent = answer?.sentences.slice(0, 2).join(' ') ?? '';
    byId('go-trigger').hidden = snapshot.trigger < 0;
    this.showTab(this.tab);
  }

  goToTrigger() {
    if (this.snapshot.trigger < 0) return;
    viewTrigger(this.recording, this.timeline);
    this.showTab('timeline');
    this.chart.scrollToSpan(this.snapshot.trigger);
  }

  /** @param {number} span of this snapshot @param {boolean} toScale */
  compare(span, toScale = false) {
    this.timeline.selected = span;
    this.comparison = new Comparison(this.figures, span, toScale);
    this.showTab('compare');
  }

  /** It is always of the timeline's call, and is kept for as long as that stays the same. */
  comparisonView() {
    const span = callToCompare(this.figures, this.timeline);
    if (span < 0) return undefined;
    if (this.comparison?.slow !== span) this.comparison = new Comparison(this.figures, span, false);
    const { factor, toScale, view } = this.comparison;
    const label = toScale ? 'Magnify the lower call' : 'Draw both to one scale';
    byId('answer').replaceChildren(...this.comparison.words(
      factor > 1 ? [button(label, () => this.compare(span, !toScale))] : []));
    return view;
  }

  /** @param {Tab} tab */
  showTab(tab) {
    if (!this.tabs.includes(tab)) return;
    const view = tab === 'flame' ? this.flame ??= flameView(this.figures)
      : tab === 'compare' ? this.comparisonView() : this.timeline;
    if (!view) {
      this.showTab('timeline');
      this.status.say('This snapshot has no call to compare.');
      return;
    }
    this.tab = tab;
    this.chart.view = view;
    for (const each of TABS) {
      byId(`tab-${each}`).setAttribute('aria-selected', String(each === tab));
    }
    byId('answer').hidden = tab !== 'compare';
    byId('verdict').hidden = tab !== 'timeline' || !byId('verdict-text').textContent;
    this.gestures.unhover();
    if (!view.wasShown) this.chart.scrollToSpan(view.selected);
    view.wasShown = true;
    this.select(view.selected);
  }

  /** @param {number} span */
  actionsFor(span) {
    const { recording } = this, actions = [button('Fit', () => this.fitSelection())];
    const other = recording.wakeups.find(each => each.span === span)?.source ?? -1;
    if (other >= 0) actions.push(button('Go to that thread', () => this.reveal(other)));
    if (this.tab === 'timeline' && isCall(recording, span)) {
      actions.push(button('Compare with typical', () => this.compare(span)));
    } else if (this.tab === 'compare' && span < recording.counted) {
      actions.push(button('Show in the timeline', () => this.goTo(span)));
    }
    return actions;
  }

  /** @param {import('./lanes.js').Lane} lane @param {number} span */
  detailsOf(lane, span) {
    const heading = element('h2', { class: 'name' }, this.chart.theme.swatch(lane.spans.fn[span]),
      labelOf(this.recording, lane.spans, span));
    if (this.tab === 'flame') return [heading, ...pathDetails(this.figures, lane, span)];
    return [heading, ...spanDetails(this.recording, lane, span),
      element('div', { class: 'actions' }, ...this.actionsFor(span))];
  }

  /** @param {number} span of the chart's view, or -1 */
  select(span) {
    const lane = this.chart.view.laneOf(span);
    this.chart.view.selected = span;
    this.chart.redraw();
    byId('details').replaceChildren(
      ...lane ? this.detailsOf(lane, span) : snapshotDetails(this.snapshot));
    if (lane) this.showFunction(lane.spans.fn[span]);
    this.histogram.mark(this.tab === 'flame' ? -1 : span);
  }

  /** Selects a span and scrolls to its row. @param {number} span */
  step(span) {
    this.chart.scrollToSpan(span);
    this.select(span);
  }

  /** @param {number} span in any snapshot */
  enterSnapshotOf(span) {
    const number = trackOf(this.recording, span).snapshot;
    this.tab = 'timeline';
    this.showSnapshot(this.recording.snapshots.find(each => each.number === number)
      ?? this.snapshot);
    this.step(span);
  }

  /** Selects a span, and pans to it. @param {number} span in any snapshot */
  reveal(span) {
    this.enterSnapshotOf(span);
    this.timeline.reveal(span);
  }

  /** Fills the timeline with a call. @param {number} span in any snapshot */
  goTo(span) {
    this.enterSnapshotOf(span);
    this.timeline.fit(...timesOfCall(this.recording, this.timeline, span));
  }

  fitSelection() {
    const { view } = this.chart;
    if (view.measure) view.fit(view.measure.ends[0].time, view.measure.ends[1].time);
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
    this.histogram.show(fn, this.figures);
  }

  /** Undoes one thing at a time, the most short-lived first. */
  escape() {
    const { chart } = this;
    if (chart.view.measure) chart.view.measure = null;
    else if (chart.highlight) this.search.clear();
    else this.select(-1);
    chart.redraw();
  }
}
