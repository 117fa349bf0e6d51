// details.js: the words about a span, a call path or a snapshot, for the panel and the tooltip.
import { element } from './dom.js';
import { samplesBetween } from './events.js';
import {
  baseName, showBound, showCount, showExact, showPercent, showPlace, showPlural, showRegister,
  showSampled, showTime,
} from './format.js';
import { labelOf } from './painter.js';
import {
  CUT, CUT_END, CUT_START, END_ESTIMATED, HAS_GAP, INLINED, isOffCpu, LOWER_BOUND, MERGED, PARTIAL,
  SIGNAL, START_ESTIMATED, TAIL, trackOf, TRIGGER, UNCERTAIN, UNIT, UNWOUND,
} from './spans.js';

/**
 * @typedef {import('./types.js').Recording} Recording
 * @typedef {import('./types.js').Snapshot} Snapshot
 * @typedef {import('./lanes.js').Lane} Lane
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

/** @type {Record<string, string>} by a wait's detail, or else by the kind of function */
const KIND_WORDS = {
  'kernel': 'The thread was in the kernel.',
  'page-fault': 'The kernel was handling a page fault.',
  'off-cpu': 'The thread was not running: it was waiting, or had been preempted.',
  'preempted': 'The thread was ready to run, but the kernel gave its CPU to another.',
  'blocked': 'The thread was waiting for something, such as a lock, input or a timer.',
  'held': 'tickwise kept the thread stopped. This is not the program\'s own time.',
  'unknown': 'Code ran, but nothing tells in which function.',
  'gap': 'Trace is missing here. Nothing is known about what ran.',
};

/** @param {Recording} recording @param {Lane} lane @param {number} span */
function kindWords({ functions, sites }, { spans, track }, span) {
  const { kind, name, kernel, image } = functions[spans.fn[span]];
  if (spans.flags[span] & MERGED) {
    return `Short calls and their callees, drawn as one. The longest was of ${name}.`;
  }
  if (kernel) return `A function of the kernel, in ${baseName(image)}.`;
  return (track && KIND_WORDS[sites[spans.site[span]].detail]) || KIND_WORDS[kind] || '';
}

/** Entries with no value are left out. @param {Entry[]} entries */
function termList(entries) {
  return element('dl', {}, ...entries.filter(entry => entry[1]).flatMap(([term, value, remark]) => [
    element('dt', {}, term),
    element('dd', { title: `${value} ${remark ?? ''}` },
      element('span', { 'data-term': term }, value),
      element('span', { class: 'faint' }, remark ? ` ${remark}` : '')),
  ]));
}

/** @param {string} term @param {import('./types.js').Place} place @returns {Entry} */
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

/** What --capture read, one "EXPR=VALUE" after another. @param {Snapshot} snapshot */
export const showCaptured = ({ captured }) => captured.replaceAll('|', ', ');

/** @param {Snapshot | undefined} snapshot @returns {Entry[]} */
function valueEntries(snapshot) {
  if (!snapshot) return [];
  return [
    ['Captured', showCaptured(snapshot)],
    ['Arguments', snapshot.args.map(showRegister).join(', '), 'in registers'],
    ['Returned', snapshot.returned ? showRegister(snapshot.returned) : '', 'in RAX'],
  ];
}

/** As on the ruler, and as in CSV and JSON.
 * @param {Recording} recording @param {Lane} lane @param {number} span @returns {Entry[]} */
function startEntries(recording, lane, span) {
  const { spans, unit } = recording, { base } = trackOf(recording, span);
  const call = recording.functions[spans.fn[lane.first]].name;
  return [
    ['Start', showExact(spans.start[span] - lane.zero, unit),
      lane.isThread ? 'into the snapshot' : `into this call of ${call}`],
    ['From origin', showExact(base + BigInt(spans.start[span]), unit), 'as in CSV and JSON'],
  ];
}

/** @param {Recording} recording @param {number} span */
function offCpuIn({ spans, functions }, span) {
  let sum = 0;
  for (let i = span, end = spans.after(span); i < end; i++) {
    if (spans.flags[i] & MERGED) sum += spans.mergedAt(i).offCpu;
    else if (i > span && isOffCpu(functions[spans.fn[i]])) sum += spans.duration[i];
  }
  return sum;
}

/** Who ended a wait, or took the CPU.
 * @param {Recording} recording @param {number} span @returns {Entry} */
function otherThreadEntry({ spans, sites, functions, wakeups }, span) {
  const term = sites[spans.site[span]].detail === 'preempted' ? 'CPU went to' : 'Woken by';
  const other = wakeups.find(each => each.span === span);
  if (other?.tid) {
    return [term, `${other.inferred ? 'likely ' : ''}thread ${other.tid} (${other.name})`,
      other.via ? `by way of ${other.via}, which was queued behind it` : ''];
  }
  if (functions[spans.fn[span]].kind !== 'off-cpu' || spans.flags[span] & MERGED) return [term, ''];
  if (other) return [term, 'not found'];
  return [term, 'not looked for', `the page looks into only ${showPlural(wakeups.length, 'wait')}; `
    + 'export with --from and --until around this one'];
}

/** What the kernel reported during a span.
 * @param {Recording} recording @param {number} span @returns {Entry[]} */
function kernelEntries(recording, span) {
  const { spans, unit, events, maxDepth, minDuration } = recording, start = spans.start[span];
  const { systemCall } = recording.sites[spans.site[span]];
  const sampled = samplesBetween(trackOf(recording, span), start, start + spans.duration[span]);
  const offCpu = offCpuIn(recording, span), cut = spans.flags[span] & CUT;
  const hidden = maxDepth >= 0 || minDuration || spans.flags[span] & PARTIAL;
  return [
    ['System call', systemCall ?? ''],
    otherThreadEntry(recording, span),
    ['Off CPU', offCpu ? showBound(showExact(offCpu, unit), hidden) : ''],
    ...sampled.counts.map((count, event) => /** @type {Entry} */ ([
      event ? events[event].name : 'Page faults',
      count ? showSampled(count, events[event].period, sampled.partial || cut) : ''])),
  ];
}

/** @param {Recording} recording @param {number} span */
function notesOn({ spans }, span) {
  const notes = FLAG_WORDS.filter(([flag]) => spans.flags[span] & flag).map(([, words]) => words);
  if (spans.flags[span] & UNCERTAIN) {
    notes.push(spans.flags[span] & HAS_GAP ? 'may be two calls that a gap has joined'
      : 'its place in the stack is a guess');
  }
  return notes.join(', ');
}

/** @param {Recording} recording @param {Lane} lane @param {number} span @returns {Entry[]} */
function mergedEntries(recording, lane, span) {
  const { spans, unit } = recording, merged = spans.mergedAt(span);
  const from = Math.floor((spans.start[span] - trackOf(recording, span).zero) / UNIT);
  const until = from + Math.ceil(spans.duration[span] / UNIT) + 1;
  const suffix = unit === 'ns' ? 'ns' : 'insn';
  return [
    ['Spans', showCount(merged.spans)],
    ['Duration', showExact(spans.duration[span], unit)],
    ['In the calls', showExact(merged.busy, unit)],
    ...kernelEntries(recording, span),
    ...startEntries(recording, lane, span),
    ['Notes', spans.flags[span] & HAS_GAP ? 'holds a gap' : ''],
    ['To see them', `--snapshot ${trackOf(recording, span).snapshot} --from ${from}${suffix} `
      + `--until ${until}${suffix}`],
  ];
}

/** @param {Recording} recording @param {Lane} lane @param {number} span @returns {Entry[]} */
function callEntries(recording, lane, span) {
  const { spans, unit } = recording, fn = recording.functions[spans.fn[span]];
  const track = trackOf(recording, span), duration = spans.duration[span], self = spans.self(span);
  const counts = unit === 'ns' && spans.instructions[span] > 0, last = spans.last[span];
  const partial = spans.flags[span] & PARTIAL, recorded = spans.recorded.get(span);
  const withTails = showBound(showExact(spans.tracedTime(span), unit),
    (spans.flags[span] | spans.flags[last]) & CUT);
  return [
    ['Duration', showBound(showExact(duration, unit), spans.flags[span] & CUT),
      unit === 'ns' && duration >= 1e6 ? `(${showTime(duration, unit)})` : ''],
    ['Bounds', showBounds(recording, span)],
    ['With tail calls', last === span ? '' : withTails],
    ['Whole call', recorded ? showExact(recorded, unit) : '', 'as the trigger timed it'],
    ['Self', showBound(showExact(self, unit), partial),
      duration && !partial ? `(${showPercent(self / duration)})` : ''],
    ['Instructions', counts ? showBound(showCount(spans.instructions[span]), partial) : ''],
    ...kernelEntries(recording, span),
    ...valueEntries(recording.snapshots.find(snapshot => snapshot.trigger === span)),
    ['Notes', notesOn(recording, span)],
    placeEntry('Source', fn),
    placeEntry('Called from', recording.sites[spans.site[span]]),
    ...startEntries(recording, lane, span),
    ['Full name', fn.fullName],
    ['Call', String(spans.id[span]),
      `on ${track.name} ${track.tid}${fn.image && `, in ${baseName(fn.image)}`}`],
  ];
}

/** @param {Recording} recording @param {Lane} lane @param {number} span */
export function spanDetails(recording, lane, span) {
  const words = kindWords(recording, lane, span);
  const entries = recording.spans.flags[span] & MERGED ? mergedEntries : callEntries;
  return [...words ? [element('p', {}, words)] : [], termList(entries(recording, lane, span))];
}

/** @param {import('./figures.js').Figures} figures @param {Lane} lane @param {number} span */
export function pathDetails({ recording: { functions, unit }, profile, onCpu }, lane, span) {
  const { spans } = lane, [, fn, calls, self] = profile.paths[spans.id[span]];
  const total = spans.duration[span], partial = spans.flags[span] & LOWER_BOUND;
  return [termList([
    [onCpu ? 'On the CPU' : 'Total', showBound(showExact(total, unit), partial),
      `(${showPercent(total / lane.until)} of all)`],
    ['Self', showBound(showExact(self, unit), partial),
      `(${showPercent(self / lane.until)} of all)`],
    ['Calls', showBound(showCount(calls), partial), 'on this path'],
    placeEntry('Source', functions[fn]),
    ['Full name', functions[fn].fullName],
    ['Image', functions[fn].image],
  ])];
}

/** @param {Snapshot} snapshot */
export function snapshotDetails(snapshot) {
  const { number, reason, wallMs, tracks } = snapshot;
  const when = wallMs ? new Date(wallMs).toISOString().replace('T', ' ').replace('Z', ' UTC') : '';
  const spans = tracks.reduce((sum, track) => sum + track.spans, 0);
  return [
    element('h2', {}, number ? `Snapshot ${number}` : 'The whole run'),
    termList([
      ['Reason', reason === 'unknown' ? '' : reason],
      ['Taken', when],
      ...valueEntries(snapshot),
      ['Holds', spans ? showPlural(spans, 'span') : '',
        `on ${showPlural(tracks.length, 'thread')}`],
    ]),
    element('p', { class: 'faint' }, 'Click a call, or press an arrow key, for its details. The '
      + 'wheel zooms, Shift-drag pans, and a drag measures.'),
  ];
}

/** @param {Recording} recording @param {number} event
 * @param {import('./types.js').Sample} sample */
function sampleTooltip({ events, unit }, event, [, handlerNs, address]) {
  return [
    element('b', {}, events[event].name),
    address === '0' ? '' : ` at 0x${BigInt(address).toString(16)}`,
    handlerNs ? `, handled in ${showTime(handlerNs * UNIT, unit)}` : '',
  ];
}

/** @param {Recording} recording @param {ReturnType<import('./chart.js').Chart['at']>} found */
export function tooltipFor(recording, { lane, span, sample }) {
  if (sample) return sampleTooltip(recording, sample.event, sample.sample);
  const { spans } = lane, { unit } = recording, cut = spans.flags[span] & (CUT | LOWER_BOUND);
  const least = showTime(spans.least[span], unit), most = showTime(spans.most[span], unit);
  const notes = [kindWords(recording, lane, span),
    cut || least === most ? '' : `between ${least} and ${most}`,
    spans.flags[span] & INLINED ? 'inlined' : '', spans.flags[span] & HAS_GAP ? 'spans a gap' : ''];
  return [
    element('b', {}, `${cut ? 'at least ' : ''}${showTime(spans.duration[span], unit)} `),
    element('span', { class: 'name' }, labelOf(recording, spans, span)),
    ...notes.map(note => element('div', { class: 'faint' }, note)),
  ];
}
