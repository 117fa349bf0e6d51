// histogram.js: how long one function's calls took. Each bar leads to its calls in the timeline.
import { byId, element, moveFocusWithKeys, withShare } from './dom.js';
import { showBound, showCount, showExact, showPlural, showTime } from './format.js';
import { bisect, MERGED, wholeCalls } from './spans.js';

/** @typedef {import('./types.js').Latency} Latency */

const SHOWN_STATS = ['min', 'p50', 'p90', 'p99', 'max'];
const BASIS_WORDS = {
  trace: 'in the snapshots',
  rounded: 'in the snapshots; percentiles within 1%',
  run: 'in the whole run; percentiles within 1%',
};

/** @param {Latency} latency @param {number} time */
const binOf = ({ edges, counts }, time) => bisect(1, counts.length, i => edges[i] > time) - 1;

export class Histogram {
  /** @param {import('./figures.js').Figures} figures
   * @param {(span: number) => void} onChoose gets -1 if the bar has no call in the timeline */
  constructor(figures, onChoose) {
    this.figures = figures;
    this.onChoose = onChoose;
    this.fn = -1;
    /** @type {Latency | undefined} */
    this.latency = undefined;
    /** @type {HTMLElement[]} by bin */
    this.bars = [];
    this.current = -1;
  }

  /** The call of a bin that follows the current one, from its slowest; or -1.
   * @param {number[]} calls */
  nextOf(calls) {
    const { spans } = this.figures.recording;
    calls.sort((a, b) => spans.callTime(b) - spans.callTime(a) || a - b);
    return calls[(calls.indexOf(this.current) + 1) % calls.length] ?? -1;
  }

  /** Heights are logarithmic, so that one call shows beside a million.
   * @param {Latency} latency @param {number} bin @param {number[]} calls those in the timeline */
  bar({ edges, counts }, bin, calls) {
    const count = Math.max(counts[bin], calls.length), { unit } = this.figures.recording;
    if (!count) return element('span', {});
    const held = calls.length < count ? `; ${showCount(calls.length)} in the timeline` : '';
    const label = `${showPlural(count, 'call')} from ${showTime(edges[bin], unit)} `
      + `to ${showTime(edges[bin + 1], unit)}${held}`;
    const bar = element('button', { 'title': label, 'aria-label': label });
    bar.classList.toggle('absent', !calls.length && this.figures.recording.counted > 0);
    bar.addEventListener('click', () => this.onChoose(this.nextOf(calls)));
    return withShare(bar, Math.log(1 + count) / Math.log(1 + Math.max(...counts)));
  }

  /** @param {Latency} latency */
  stats({ calls, stats, basis }) {
    const { recording: { unit }, costs } = this.figures, partial = costs.get(this.fn)?.partial;
    // A trigger times its calls whatever the trace has lost.
    const bounded = partial && (basis !== 'run' || this.figures.profile.summary);
    const counted = `${showBound(showPlural(calls, 'whole call'), bounded)} ${BASIS_WORDS[basis]}`;
    return [
      element('div', { class: 'basis' }, counted),
      element('dl', {}, ...SHOWN_STATS.filter(name => name in stats).map(name => element('div', {},
        element('dt', {}, name),
        element('dd', { title: showExact(stats[name], unit) },
          showBound(showTime(stats[name], unit), name === 'max' && bounded))))),
    ];
  }

  /** @param {Latency} latency */
  content(latency) {
    const { recording } = this.figures, { spans, unit } = recording, { edges, counts } = latency;
    /** @type {number[][]} */
    const bins = counts.map(() => []);
    for (const span of wholeCalls(recording, this.fn)) {
      bins[binOf(latency, spans.callTime(span))].push(span);
    }
    this.bars = bins.map((calls, bin) => this.bar(latency, bin, calls));
    moveFocusWithKeys(this.bars.filter(bar => bar.title), 'ArrowLeft', 'ArrowRight');
    const axis =
      [showTime(edges[0], unit), 'log heights', showTime(edges[counts.length], unit)];
    return [...this.stats(latency),
      element('div', { class: 'bars' }, ...this.bars),
      element('div', { class: 'axis' }, ...axis.map(text => element('span', {}, text)))];
  }

  /** @param {number} fn @param {import('./figures.js').Figures} figures */
  show(fn, figures) {
    if (fn === this.fn && figures === this.figures) return;
    Object.assign(this, { fn, figures, bars: [], latency: figures.costs.get(fn)?.latency });
    const { name } = figures.recording.functions[fn];
    byId('latency').replaceChildren(element('h2', { class: 'name', title: name }, name),
      ...this.latency ? this.content(this.latency)
        : [element('p', { class: 'faint' }, 'No call of it was seen from entry to return.')]);
  }

  /** @param {number} span or -1 */
  mark(span) {
    const { spans } = this.figures.recording, { latency } = this;
    const counted = latency && spans.fn[span] === this.fn && spans.isTimed(span)
      && !(spans.flags[span] & MERGED);
    const bin = counted ? binOf(latency, spans.callTime(span)) : -1;
    this.current = span;
    this.bars.forEach((bar, i) => bar.setAttribute('aria-current', String(i === bin)));
  }
}
