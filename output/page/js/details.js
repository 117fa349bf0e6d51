// details.js: the words about a span, a call path or a snapshot, for the panel and the tooltip.
import {
  CUT, CUT_END, CUT_START, END_ESTIMATED, HAS_GAP, INLINED, PARTIAL, SIGNAL, START_ESTIMATED, TAIL,
  trackOf, TRIGGER, UNCERTAIN, UNWOUND,
} from './data.js';
import { element } from './dom.js';
import {
  baseName, showBound, showCount, showExact, showPercent, showPlace, showPlural, showTime,
} from './format.js';

/**
 * @typedef {import('./data.js').Recording} Recording
 * @typedef {[string, string, string?]} Entry a term, its value, and a remark
 */

/** @type {[number, string][]} */
const FLAG_WORDS = [
  [TRIGGER, 'the trigger'],
  [TAIL, 'entered by a tail call'],
  [INLINED, 'inlined'],
  [SIGNAL, 'a signal handler'],
  [UNWOUND, 'left by an exception or a longjmp'],
  [CUT_START, 'its entry is not in the trace'],
  [CUT_END, 'its return is not in the trace'],
  [HAS_GAP, 'spans a gap, so its counts are lower bounds'],
  [START_ESTIMATED, 'start estimated'],
  [END_ESTIMATED, 'end estimated'],
];

/** @type {Record<import('./data.js').Kind, string>} */
const KIND_WORDS = {
  'code': '',
  'kernel': 'The thread was in the kernel, which is not traced.',
  'off-cpu': 'The thread was not running: it was waiting, or had been preempted.',
  'held': 'tickwise kept the thread stopped. This is not the program\'s own time.',
  'unknown': 'Code ran, but nothing tells in which function.',
  'gap': 'Trace is missing here. Nothing is known about what ran.',
};

/** Entries with no value are left out. @param {Entry[]} entries */
function termList(entries) {
  return element('dl', {}, ...entries.filter(entry => entry[1]).flatMap(([term, value, remark]) => [
    element('dt', {}, term),
    element('dd', { title: `${value} ${remark ?? ''}` },
      element('span', { 'data-term': term }, value),
      element('span', { class: 'faint' }, remark ? ` ${remark}` : '')),
  ]));
}

/** @param {string} term @param {import('./data.js').Place} place @returns {Entry} */
function placeEntry(term, place) {
  const folder = place.file.slice(0, -baseName(place.file).length - 1);
  return [term, baseName(showPlace(place)), folder && `in ${folder}`];
}

/** @param {Recording} recording @param {number} span */
function showBounds({ spans, unit }, span) {
  if (spans.flags[span] & CUT) return `at least ${showExact(spans.least[span], unit)}`;
  if (spans.least[span] === spans.most[span]) return 'exact';
  return `${showExact(spans.least[span], unit)} to ${showExact(spans.most[span], unit)}`;
}

/** Nothing tells a number from a pointer, but pointers are large.
 * @param {string[]} args */
function showArguments(args) {
  return args.map(BigInt).map(arg => (arg < 2n ** 32n ? arg : `0x${arg.toString(16)}`)).join(', ');
}

/** @param {Recording} recording @param {number} span */
export function spanDetails(recording, span) {
  const { spans, unit } = recording, fn = recording.functions[spans.fn[span]];
  const track = trackOf(recording, span), duration = spans.duration[span], self = spans.self(span);
  const fired = recording.snapshots.find(snapshot => snapshot.trigger === span);
  const counts = unit === 'ns' && spans.instructions[span] > 0;
  const notes = FLAG_WORDS.filter(([flag]) => spans.flags[span] & flag).map(([, words]) => words);
  const partial = spans.flags[span] & PARTIAL, recorded = spans.recorded.get(span);
  if (spans.flags[span] & UNCERTAIN) {
    notes.push(spans.flags[span] & HAS_GAP ? 'may be two calls that a gap has joined'
      : 'its place in the stack is a guess');
  }
  return [
    ...KIND_WORDS[fn.kind] ? [element('p', {}, KIND_WORDS[fn.kind])] : [],
    termList([
      ['Duration', showExact(duration, unit),
        unit === 'ns' && duration >= 1e6 ? `(${showTime(duration, unit)})` : ''],
      ['Bounds', showBounds(recording, span)],
      ['With tail calls', spans.last[span] === span ? '' : showExact(spans.tracedTime(span), unit)],
      ['Whole call', recorded ? showExact(recorded, unit) : '', 'as the trigger timed it'],
      ['Self', showBound(showExact(self, unit), partial),
        duration ? `(${showPercent(self / duration)})` : ''],
      ['Instructions', counts ? showBound(showCount(spans.instructions[span]), partial) : ''],
      ['Start', showExact(track.base + BigInt(spans.start[span]), unit), 'into the recording'],
      ['Arguments', showArguments(fired?.args ?? [])],
      placeEntry('Source', fn),
      placeEntry('Called from', recording.sites[spans.site[span]]),
      ['Notes', notes.join(', ')],
      ['Full name', fn.fullName],
      ['Call', String(spans.id[span]),
        `on ${track.name} ${track.tid}${fn.image && `, in ${baseName(fn.image)}`}`],
    ]),
  ];
}

/** @param {Recording} recording @param {ReturnType<import('./sums.js').flameGraph>} flame
 * @param {number} path @param {number} whole */
export function pathDetails({ functions, unit }, { spans, calls }, path, whole) {
  const total = spans.duration[path], self = spans.self(path), fn = functions[spans.fn[path]];
  return [termList([
    ['Total', showBound(showExact(total, unit), fn.partial),
      `(${showPercent(total / whole)} of all)`],
    ['Self', showBound(showExact(self, unit), fn.partial),
      `(${showPercent(self / whole)} of all)`],
    ['Calls', showBound(showCount(calls[path]), fn.partial), 'on this path'],
    placeEntry('Source', fn),
    ['Image', fn.image],
  ])];
}

/** @param {import('./data.js').Snapshot} snapshot */
export function snapshotDetails({ reason, wallMs, args, tracks }) {
  const when = wallMs ? new Date(wallMs).toISOString().replace('T', ' ').replace('Z', ' UTC') : '';
  return [
    termList([
      ['Reason', reason === 'unknown' ? '' : reason],
      ['Taken', when],
      ['Arguments', showArguments(args)],
      ['Holds', showPlural(tracks.reduce((sum, track) => sum + track.spans, 0), 'span'),
        `on ${showPlural(tracks.length, 'thread')}`],
    ]),
    element('p', { class: 'faint' }, 'Click a call, or press an arrow key, for its details.'),
  ];
}

/** @param {Recording} recording @param {import('./data.js').Spans} spans @param {number} span */
export function tooltipFor({ functions, unit }, spans, span) {
  const { name, kind } = functions[spans.fn[span]], cut = spans.flags[span] & CUT;
  const least = showTime(spans.least[span], unit), most = showTime(spans.most[span], unit);
  return [
    element('b', {}, `${cut ? 'at least ' : ''}${showTime(spans.duration[span], unit)} `),
    element('span', { class: 'name' }, name),
    element('div', { class: 'faint' },
      KIND_WORDS[kind] || (cut || least === most ? '' : `between ${least} and ${most}`)),
    element('div', { class: 'faint' }, spans.flags[span] & HAS_GAP ? 'spans a gap' : ''),
  ];
}
