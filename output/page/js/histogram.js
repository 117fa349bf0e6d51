// histogram.js: how long one function's calls took. Each bar leads to its calls.
import { bisect, UNIT } from './data.js';
import { byId, element, moveFocusWithKeys, withShare } from './dom.js';
import { showBound, showBrief, showCount, showExact, showPlural, showTime } from './format.js';
import { wholeCalls } from './sums.js';

const MOST_BARS = 36;
/** @type {[string, number, number][]} each with the calls that it needs */
const RANKS = [['min', 0, 1], ['p50', 0.5, 2], ['p90', 0.9, 10], ['p99', 0.99, 100], ['max', 1, 1]];

export class Histogram {
  /** @param {import('./data.js').Recording} recording @param {(span: number) => void} onChoose */
  constructor(recording, onChoose) {
    this.recording = recording;
    this.onChoose = onChoose;
    this.fn = -1;
    /** @type {Uint32Array} fastest first */
    this.calls = new Uint32Array();
    /** @type {{bar: HTMLElement, calls: Uint32Array}[]} */
    this.bars = [];
    this.current = -1;
  }

  /** The call at a rank from 0 to 1. @param {number} rank */
  callAt(rank) {
    return this.calls[Math.max(0, Math.ceil(rank * this.calls.length) - 1)];
  }

  /** Splits the calls at even ratios, since a slow call may be thousands of times the rest. */
  bins() {
    const { calls } = this, { spans } = this.recording;
    const least = spans.callTime(calls[0]) + UNIT, most = spans.callTime(this.callAt(1)) + UNIT;
    const count = least === most ? 1 : MOST_BARS;
    let end = 0;
    return Array.from({ length: count }, (_, bin) => {
      const limit = bin === count - 1 ? Infinity : least * (most / least) ** ((bin + 1) / count);
      const first = end;
      end = bisect(first, calls.length, i => spans.callTime(calls[i]) + UNIT >= limit);
      return calls.subarray(first, end);
    });
  }

  /** Heights are logarithmic, so that one call shows beside a million. Each click goes to the next
   * call of the bar, from its slowest. @param {Uint32Array} calls @param {number} tallest */
  bar(calls, tallest) {
    if (!calls.length) return element('span', {});
    const { spans, unit } = this.recording;
    const ends = [calls[0], calls[calls.length - 1]]
      .map(span => showTime(spans.callTime(span), unit));
    const label = `${showPlural(calls.length, 'call')} of ${[...new Set(ends)].join(' to ')}`;
    const bar = element('button', { 'title': label, 'aria-label': label });
    bar.addEventListener('click', () => {
      const at = calls.indexOf(this.current);
      this.onChoose(calls[(at > 0 ? at : calls.length) - 1]);
    });
    this.bars.push({ bar, calls });
    return withShare(bar, Math.log(1 + calls.length) / Math.log(1 + tallest));
  }

  figures() {
    const { spans, unit } = this.recording, count = this.calls.length;
    const calls = showBound(showCount(count), this.recording.functions[this.fn].partial);
    return element('dl', {},
      element('div', {}, element('dt', {}, 'calls'), element('dd', {}, calls)),
      ...RANKS.filter(([, , needed]) => count >= needed).map(([name, rank]) => {
        const time = spans.callTime(this.callAt(rank));
        return element('div', {}, element('dt', {}, name),
          element('dd', { title: showExact(time, unit) }, showBrief(time, unit)));
      }));
  }

  content() {
    if (!this.calls.length) {
      return [element('p', { class: 'faint' }, 'The page holds no whole call of it.')];
    }
    const { spans, unit } = this.recording;
    const bins = this.bins(), tallest = Math.max(...bins.map(bin => bin.length));
    const bars = element('div', { class: 'bars' }, ...bins.map(bin => this.bar(bin, tallest)));
    moveFocusWithKeys(this.bars.map(({ bar }) => bar), 'ArrowLeft', 'ArrowRight');
    const [least, most] = [0, 1].map(rank => showTime(spans.callTime(this.callAt(rank)), unit));
    const axis = [least, 'log scales; click a bar', most];
    return [this.figures(), bars,
      element('div', { class: 'axis' }, ...axis.map(text => element('span', {}, text)))];
  }

  /** @param {number} fn */
  show(fn) {
    if (fn === this.fn) return;
    this.fn = fn;
    this.calls = wholeCalls(this.recording, fn);
    this.bars = [];
    const { name } = this.recording.functions[fn];
    byId('latency').replaceChildren(element('h2', { class: 'name', title: name }, name),
      ...this.content());
  }

  /** @param {number} span or -1 */
  mark(span) {
    this.current = span;
    for (const { bar, calls } of this.bars) bar.ariaCurrent = String(calls.includes(span));
  }
}
