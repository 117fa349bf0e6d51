// answer.js: one call drawn above a typical one, and the words that say how they differ.
import { trackOf } from './data.js';
import { element } from './dom.js';
import { baseName, showPlace, showPlural, showTime } from './format.js';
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

/** @param {Recording} recording @param {Answer} answer */
export function comparedLanes(recording, { slow, typical, compared }) {
  const { spans, unit } = recording;
  /** @param {number} span @param {string} title @param {string} note */
  const lane = (span, title, note) =>
    callLane(spans, span, `${title}: ${showTime(spans.callTime(span), unit)}`, note);
  const slower = typical >= 0 && spans.callTime(slow) > spans.callTime(typical);
  const { snapshot, name, tid } = trackOf(recording, slow);
  const where = `snapshot ${snapshot}, ${name} ${tid}`;
  const lanes = [lane(slow, slower ? 'Slow call' : 'This call', where)];
  if (typical >= 0) {
    const among = `the median of ${showPlural(compared, 'other call')}`;
    lanes.push(lane(typical, 'Typical call', among));
  }
  return lanes;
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
    return [heading, ...sentences.map(sentence => element('p', {}, sentence)),
      element('ol', {}, ...causes.map(cause => causeItem(cause, causes[0].extra, unit)))];
  }
  const took = `This call took ${showTime(spans.callTime(slow), unit)}`;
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
