// answer.js: one call drawn above a typical one, and the words that say how they differ.
import { trackOf } from './data.js';
import { element } from './dom.js';
import { baseName, showBound, showCount, showPlace, showPlural, showTime } from './format.js';
import { callLane } from './lanes.js';
import { wholeCalls } from './sums.js';

/**
 * @typedef {import('./data.js').Recording} Recording
 * @typedef {import('./data.js').Answer} Answer
 */

/** What `explain` said of a call; for another call, only the median of the rest in the page.
 * @param {Recording} recording @param {number} span @returns {Answer} */
export function answerFor(recording, span) {
  const given = recording.answers.find(answer => answer.slow === span);
  if (given) return given;
  const others = wholeCalls(recording, recording.spans.fn[span]).filter(call => call !== span);
  const typical = others.length ? others[(others.length - 1) >> 1] : -1;
  return { slow: span, typical, compared: others.length, sentences: [], causes: [] };
}

/** A round factor that makes the typical call readable beside the slow one, or 1 if it is already.
 * @param {Recording} recording @param {Answer} answer */
export function magnificationFor({ spans }, { slow, typical }) {
  const ratio = typical < 0 ? 1 : spans.tracedTime(slow) / spans.tracedTime(typical);
  if (!Number.isFinite(ratio) || ratio < 10) return 1;
  const power = 10 ** Math.floor(Math.log10(ratio));
  return power * ([5, 2].find(digit => power * digit <= ratio) ?? 1);
}

/** @param {Recording} recording @param {Answer} answer
 * @param {number} factor for the typical call */
export function comparedLanes(recording, { slow, typical, compared }, factor) {
  const { spans, unit } = recording, { snapshot, name, tid } = trackOf(recording, slow);
  /** @param {number} span */
  const took = span => showBound(showTime(spans.callTime(span), unit), !spans.isTimed(span));
  const slower = typical >= 0 && spans.callTime(slow) > spans.callTime(typical);
  const upper = callLane(spans, slow, `${slower ? 'Slow' : 'This'} call: ${took(slow)}`,
    `snapshot ${snapshot}, ${name} ${tid}`, 1);
  if (typical < 0) return [upper];
  const scale = factor > 1 ? `, magnified ${showCount(factor)} times` : '';
  return [upper, callLane(spans, typical, `Typical call: ${took(typical)}${scale}`,
    `the median of ${showPlural(compared, 'other call')}`, factor)];
}

/** @param {import('./data.js').Cause} cause @param {number} largest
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

/** @param {Recording} recording @param {Answer} answer */
export function answerText({ spans, functions, unit }, { slow, typical, sentences, causes }) {
  const { name } = functions[spans.fn[slow]];
  const heading = element('h2', { class: 'name' }, name);
  if (sentences.length) {
    const unlisted = sentences.filter(each => !causes.some(cause => each.includes(cause.sentence)));
    return [heading, ...unlisted.map(sentence => element('p', {}, sentence)),
      element('ol', {}, ...causes.map(cause => causeItem(cause, causes[0].extra, unit)))];
  }
  const bound = spans.isTimed(slow) ? '' : 'at least ';
  const took = `This call took ${bound}${showTime(spans.callTime(slow), unit)}`;
  const quoted = `'${name.replaceAll('\'', '\'\\\'\'')}'`;
  return [
    heading,
    element('p', {}, typical < 0
      ? `${took}. The page has no other whole call to compare it with.`
      : `${took}, and a typical one ${showTime(spans.callTime(typical), unit)}.`),
    element('p', { class: 'faint' }, 'For the causes, ranked:'),
    element('code', {}, `tickwise explain ${quoted} --call ${spans.id[slow]}`),
  ];
}
