// data.js: unpacks what the exporter put in the page.
//
// The block is base64 of gzip. It holds the metadata as JSON, a NUL, and columns.h's columns.
// Times are thousandths of the recording's unit, as everywhere in tickwise. Doubles hold those
// exactly for two and a half hours, so starts count from a second near the end of their snapshot.

/**
 * @typedef {{file: string, line: number}} Place
 * @typedef {'code' | 'kernel' | 'off-cpu' | 'held' | 'unknown' | 'gap'} Kind
 * @typedef {{name: string, fullName: string}} Names `fullName` is empty if it is the same
 * @typedef {Place & Names & {kind: Kind, image: string, partial: boolean}} Fn
 * @typedef {Place & {kind: string, path: string, sentence: string, extra: number}} Cause
 *
 * @typedef {object} Answer Why a trigger call was slow.
 * @property {number} slow its span
 * @property {number} typical a span, or -1
 * @property {number} compared how many calls that is the median of
 * @property {string[]} sentences
 * @property {Cause[]} causes
 *
 * @typedef {object} Track One thread in one snapshot. Its spans lie together, in order of entry.
 * @property {number} snapshot
 * @property {number} pid
 * @property {number} tid
 * @property {string} name
 * @property {number} spans
 * @property {string} lastStart
 * @property {boolean} baseline it only holds a typical call, and counts in no sum
 * @property {number} first its first span; set here
 * @property {bigint} base what its starts count from; set here
 *
 * @typedef {object} Snapshot
 * @property {number} number
 * @property {string} reason
 * @property {number} tid
 * @property {number} wallMs
 * @property {string} start
 * @property {string[]} args
 * @property {Track[]} tracks set here
 * @property {number} trigger a span, or -1; set here
 *
 * @typedef {object} Metadata
 * @property {string} title
 * @property {string} source
 * @property {'ns' | 'instructions'} unit
 * @property {number} maxDepth or -1
 * @property {number} minDuration
 * @property {string} partial why counts and sums are lower bounds, or empty
 * @property {{span: number, recorded: number, uncertain: boolean}[]} triggers
 * @property {Answer[]} answers
 * @property {Track[]} tracks
 * @property {Snapshot[]} snapshots
 * @property {Fn[]} functions
 * @property {(Place & {fn: number})[]} sites
 *
 * @typedef {Metadata & {spans: Spans, counted: number}} Recording
 *   The first `counted` spans are those that were chosen; the rest are of baseline tracks.
 */

// These mirror enum tw_span_flag.
export const TAIL = 1, INLINED = 2, SIGNAL = 4, UNWOUND = 8, CUT_START = 16, CUT_END = 32;
export const UNCERTAIN = 64, TRIGGER = 128, HAS_GAP = 256;
export const START_ESTIMATED = 512, END_ESTIMATED = 1024;
export const CUT = CUT_START | CUT_END, PARTIAL = CUT | HAS_GAP;

export const UNIT = 1000;
const SECOND = 1e9 * UNIT;

/** Spans by their index, with an array for each field. */
export class Spans {
  /** @param {number} count */
  constructor(count) {
    this.count = count;
    this.site = new Uint32Array(count);
    this.fn = new Uint32Array(count);
    this.level = new Uint32Array(count);
    this.flags = new Uint16Array(count);
    this.start = new Float64Array(count);
    this.duration = new Float64Array(count);
    this.least = new Float64Array(count);
    this.most = new Float64Array(count);
    this.instructions = new Float64Array(count);
    this.id = new Float64Array(count);
    /** A call lasts until the last of the tail calls that follow it returns. This is that span. */
    this.last = new Uint32Array(count);
    /** @type {Map<number, number>} by span: a trigger's own timing, where the trace cannot tell */
    this.recorded = new Map();
  }

  /** How long the call that begins with a span took to return; a lower bound unless it is timed.
   * @param {number} span */
  callTime(span) {
    return (this.flags[span] & TRIGGER && this.recorded.get(span)) || this.tracedTime(span);
  }

  /** @param {number} span */
  isTimed(span) {
    return !((this.flags[span] | this.flags[this.last[span]]) & CUT) || this.recorded.has(span);
  }

  /** The part of that call that lies in the trace. @param {number} span */
  tracedTime(span) {
    const last = this.last[span];
    return this.start[last] - this.start[span] + this.duration[last];
  }

  /** The first span after this one's callees. @param {number} span */
  after(span) {
    let next = span + 1;
    while (next < this.count && this.level[next] > this.level[span]) next++;
    return next;
  }

  /** Its caller, or -1. @param {number} span */
  parent(span) {
    return this.level[span] ? this.level.lastIndexOf(this.level[span] - 1, span) : -1;
  }

  /** Its duration less its callees'. @param {number} span */
  self(span) {
    let self = this.duration[span];
    for (let i = span + 1, end = this.after(span); i < end; i++) {
      if (this.level[i] === this.level[span] + 1) self -= this.duration[i];
    }
    return self;
  }
}

/**
 * Fills a column with varints, and returns where they end.
 * @param {Uint8Array} bytes @param {number} at @param {Float64Array} column
 */
function readColumn(bytes, at, column) {
  for (let i = 0; i < column.length; i++) {
    let byte = bytes[at++], value = byte & 127;
    // Shifts are quick, but hold only 32 bits.
    for (let shift = 7; byte > 127 && shift < 28; shift += 7) {
      byte = bytes[at++];
      value |= (byte & 127) << shift;
    }
    column[i] = value;
    for (let scale = 2 ** 28; byte > 127; scale *= 128) {
      byte = bytes[at++];
      column[i] += (byte & 127) * scale;
    }
  }
  return at;
}

/** @param {number} zigzag */
const signed = zigzag => (zigzag & 1 ? -(zigzag + 1) / 2 : zigzag / 2);

/** @param {Track[]} tracks */
function placeTracks(tracks) {
  /** @type {Map<number, bigint>} */
  const bases = new Map();
  /** @param {Track} track */
  const lastSecond = track => BigInt(track.lastStart) - BigInt(track.lastStart) % BigInt(SECOND);
  for (const track of tracks.filter(each => !each.baseline)) {
    if (lastSecond(track) >= (bases.get(track.snapshot) ?? 0n)) {
      bases.set(track.snapshot, lastSecond(track));
    }
  }
  let count = 0;
  for (const track of tracks) {
    track.first = count;
    track.base = bases.get(track.snapshot) ?? lastSecond(track);
    count += track.spans;
  }
  return count;
}

/** @param {Track} track @param {Float64Array} seconds @param {Float64Array} start */
function sumStarts(track, seconds, start) {
  let second = -Number(track.base / BigInt(SECOND)), rest = 0;
  for (let i = track.first; i < track.first + track.spans; i++) {
    second += seconds[i];
    rest = seconds[i] ? start[i] : rest + start[i];
    start[i] = second * SECOND + rest;
  }
}

/** @param {Track} track @param {Spans} spans */
function linkTailCalls(track, { level, flags, start, duration, last }) {
  /** @type {number[]} at each level, the sibling that comes next, or 0 */
  const next = [];
  for (let i = track.first + track.spans - 1; i >= track.first; i--) {
    while (next.length <= level[i] + 1) next.push(0);
    const sibling = next[level[i]];
    const follows = sibling && flags[sibling] & TAIL && start[sibling] === start[i] + duration[i];
    last[i] = follows ? last[sibling] : i;
    next[level[i]] = i;
    next[level[i] + 1] = 0;
  }
}

/** @param {Metadata} metadata @param {Uint8Array} bytes */
function readSpans(metadata, bytes) {
  const spans = new Spans(placeTracks(metadata.tracks));
  const scratch = new Float64Array(spans.count);
  let at = 0;
  for (const column of [spans.site, spans.level, spans.flags]) {
    at = readColumn(bytes, at, scratch);
    column.set(scratch);
  }
  const { site, fn, start, duration, least, most, instructions, id } = spans;
  for (const column of [scratch, start, duration, least, most, instructions, id]) {
    at = readColumn(bytes, at, column);
  }
  for (const track of metadata.tracks) {
    sumStarts(track, scratch, start);
    linkTailCalls(track, spans);
  }
  for (const { span, recorded, uncertain } of metadata.triggers) {
    if (recorded) spans.recorded.set(span, recorded);
    if (!uncertain) spans.flags[span] &= ~UNCERTAIN;
  }
  const functionAt = Uint32Array.from(metadata.sites, each => each.fn);
  for (let i = 0, lastId = 0; i < spans.count; i++) {
    fn[i] = functionAt[site[i]];
    least[i] = duration[i] - signed(least[i]);
    most[i] = duration[i] + signed(most[i]);
    id[i] = lastId += signed(id[i]);
  }
  return spans;
}

/** @param {Metadata} metadata @param {Spans} spans */
function fillSnapshots(metadata, spans) {
  const byNumber = new Map(metadata.snapshots.map(each => [each.number, each]));
  for (const snapshot of metadata.snapshots) Object.assign(snapshot, { tracks: [], trigger: -1 });
  for (const track of metadata.tracks) {
    const snapshot = byNumber.get(track.snapshot);
    if (!snapshot || track.baseline) continue;
    snapshot.tracks.push(track);
    for (let i = track.first; i < track.first + track.spans; i++) {
      if (spans.flags[i] & TRIGGER && snapshot.trigger < 0) snapshot.trigger = i;
    }
  }
}

/** @param {string} base64 */
function decodeBase64(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** @param {string} base64 @returns {Promise<Recording>} */
export async function unpack(base64) {
  const packed = decodeBase64(base64);
  const stream = new Response(packed).body?.pipeThrough(new DecompressionStream('gzip'));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const split = bytes.indexOf(0);
  /** @type {Metadata} */
  const metadata = JSON.parse(new TextDecoder().decode(bytes.subarray(0, split)));
  const spans = readSpans(metadata, bytes.subarray(split + 1));
  fillSnapshots(metadata, spans);
  const counted = metadata.tracks.find(track => track.baseline)?.first ?? spans.count;
  return { ...metadata, spans, counted };
}

/** The first index in [low, high) that passes a test which all later ones pass too.
 * @param {number} low @param {number} high @param {(index: number) => boolean} test */
export function bisect(low, high, test) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @param {Recording} recording @param {number} span */
export function trackOf({ tracks }, span) {
  return tracks[bisect(0, tracks.length, i => tracks[i].first > span) - 1];
}
