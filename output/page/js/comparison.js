// comparison.js: one call drawn above a typical one, and the words that say how they differ.
import { element } from './dom.js';
import { baseName, showBound, showCount, showPlace, showPlural, showTime } from './format.js';
import { callLane } from './lanes.js';
import { trackOf, wholeCalls } from './spans.js';
import { Viewport } from './viewport.js';

/**
 * @typedef {import('./types.js').Recording} Recording
 * @typedef {import('./types.js').Answer} Answer
 */

// A call that is further than this share from the median is not called typical.
const NEAR_MEDIAN = 0.25;

/** The other call of the same function that is nearest to a duration, or -1.
 * @param {Recording} recording @param {number} span @param {number} time */
function nearestCall(recording, span, time) {
  const { spans } = recording;
  /** @param {number} call */
  const distance = call => (call < 0 ? Infinity : Math.abs(spans.callTime(call) - time));
  return wholeCalls(recording, spans.fn[span])
    .reduce((best, call) => (call !== span && distance(call) < distance(best) ? call : best), -1);
}

/** A round factor that makes the typical call readable beside the slow one, or 1 if it is already.
 * @param {Recording} recording @param {number} slow @param {number} typical */
function magnificationFor({ spans }, slow, typical) {
  const ratio = typical < 0 ? 1 : spans.tracedTime(slow) / spans.tracedTime(typical);
  if (!Number.isFinite(ratio) || ratio < 10) return 1;
  const power = 10 ** Math.floor(Math.log10(ratio));
  return power * ([5, 2].find(digit => power * digit <= ratio) ?? 1);
}

/** @param {import('./types.js').Cause} cause @param {number} largest
 * @param {Recording['unit']} unit */
function causeItem(cause, largest, unit) {
  const share = element('div', { class: 'share' });
  share.style.width = `${Math.max(1, 100 * cause.extra / largest)}%`;
  return element('li', {},
    element('b', {}, `+${showTime(cause.extra, unit)}`),
    element('span', { class: 'chip' }, cause.kind),
    share,
    element('div', {}, cause.sentence),
    element('div', { class: 'name faint' }, `${cause.path} ${baseName(showPlace(cause))}`));
}

export class Comparison {
  /** @param {import('./figures.js').Figures} figures @param {number} slow a span
   * @param {boolean} toScale the typical call is not magnified */
  constructor({ recording, costs }, slow, toScale) {
    this.recording = recording;
    this.slow = slow;
    this.toScale = toScale;
    this.latency = costs.get(recording.spans.fn[slow])?.latency;
    /** What `explain` said, if it was asked. */
    this.answer = recording.answers.find(answer => answer.slow === slow);
    this.typical = this.answer?.typical
      ?? (this.latency ? nearestCall(recording, slow, this.latency.stats.p50) : -1);
    this.factor = magnificationFor(recording, slow, this.typical);
    const isTrigger = recording.snapshots.some(snapshot => snapshot.trigger === slow);
    this.view = new Viewport(this.lanes(), isTrigger ? slow : -1);
    this.view.selected = slow;
  }

  /** @param {number} span */
  took(span) {
    const { spans, unit } = this.recording;
    return showBound(showTime(spans.callTime(span), unit), !spans.isTimed(span));
  }

  lanes() {
    const { recording, slow, typical, answer } = this, { spans, unit } = recording;
    const { snapshot, name, tid } = trackOf(recording, slow);
    const slower = typical >= 0 && spans.callTime(slow) > spans.callTime(typical);
    const traced = spans.tracedTime(slow) < spans.callTime(slow)
      ? `; the trace holds ${showTime(spans.tracedTime(slow), unit)} of it` : '';
    const upper = callLane(recording, slow, `${slower ? 'Slow' : 'This'} call: ${this.took(slow)}`,
      `snapshot ${snapshot}, ${name} ${tid}${traced}`, 1);
    if (typical < 0) return [upper];
    const factor = this.toScale ? 1 : this.factor, median = this.latency?.stats.p50 ?? 0;
    const isTypical = answer || Math.abs(spans.callTime(typical) - median) <= NEAR_MEDIAN * median;
    const title = `${isTypical ? 'Typical' : 'Another'} call: ${this.took(typical)}`
      + (factor > 1 ? `, magnified ${showCount(factor)} times` : '');
    const note = answer ? `the median of ${showPlural(answer.compared, 'other call')}`
      : 'of the other calls in the timeline, the nearest to p50';
    return [upper, callLane(recording, typical, title, note, factor)];
  }

  /** Why the typical call is not the histogram's p50, if it is not. */
  medianNote() {
    const { recording: { unit }, latency, answer, typical } = this;
    if (!latency || typical < 0 || showTime(latency.stats.p50, unit) === this.took(typical)) {
      return [];
    }
    const which = answer
      ? `the median of ${showPlural(answer.compared, 'other call')} whose trace was kept`
      : 'the nearest to p50 whose trace is in this page';
    const all = latency.basis === 'run' ? 'of the whole run' : 'in this page\'s snapshots';
    return [element('p', { id: 'median-note', class: 'faint' },
      `The lower call is ${which}. The histogram's p50, ${showTime(latency.stats.p50, unit)}, `
      + `is of all ${showPlural(latency.calls, 'call')} ${all}.`)];
  }

  /** For a call that `explain` was not asked about. */
  plainWords() {
    const { recording: { spans, functions }, slow, typical } = this;
    const took = `This call took ${this.took(slow).replace('≥', 'at least ')}`;
    const { name, fullName } = functions[spans.fn[slow]];
    const quoted = `'${(fullName || name).replaceAll('\'', '\'\\\'\'')}'`;
    const inline = functions.some(each => each.inlined) ? ' --inline' : '';
    return [
      element('p', {}, typical < 0
        ? `${took}. The page has no other whole call to compare it with.`
        : `${took}, and the lower one ${this.took(typical)}.`),
      element('p', { class: 'faint' }, 'For the causes, ranked:'),
      element('code', {}, `tickwise explain ${quoted} --call ${spans.id[slow]}${inline}`),
    ];
  }

  /** @param {Node[]} controls go above the lesser causes, which may be many */
  words(controls) {
    const { recording: { spans, functions, unit }, answer } = this;
    const heading = element('h2', { class: 'name' }, functions[spans.fn[this.slow]].name);
    if (!answer) return [heading, ...this.plainWords(), ...this.medianNote(), ...controls];
    const { sentences, causes } = answer;
    const items = causes.map(cause => causeItem(cause, causes[0].extra, unit));
    /** @param {string} text */
    const isListed = text => causes.some(cause => text.includes(cause.sentence));
    /** @param {string[]} texts */
    const paragraphs = texts =>
      texts.filter(text => !isListed(text)).map(text => element('p', {}, text));
    // What `explain` says after its main cause refers to that, so it stays after it.
    const main = sentences.some(isListed) ? sentences.findIndex(isListed) : sentences.length;
    return [heading, ...paragraphs(sentences.slice(0, main)),
      element('ol', {}, ...items.slice(0, 1)), ...paragraphs(sentences.slice(main)),
      ...this.medianNote(), ...controls, element('ol', { start: '2' }, ...items.slice(1))];
  }
}
