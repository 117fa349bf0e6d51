// data.js: unpacks what the exporter put in the page.
//
// The block is base64 of gzip. It holds the metadata as JSON, a NUL, and columns.h's columns.
// Doubles hold its times exactly for two and a half hours, so starts count from a second near the
// end of their snapshot.
import { bisect, MERGED, Spans, TAIL, trackOf, TRIGGER, UNCERTAIN, UNIT } from './spans.js';

/**
 * @typedef {import('./types.js').Metadata} Metadata
 * @typedef {import('./types.js').Recording} Recording
 * @typedef {import('./types.js').Track} Track
 */

const SECOND = 1e9 * UNIT;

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

/** @param {Track} track */
function rebase(track) {
  const offset = Number(BigInt(track.lastStart) - track.base);
  track.zero += offset;
  track.from += offset;
  track.until += offset;
  track.unsampled = track.unsampled.map(time => time + offset);
  for (const samples of track.samples) for (const sample of samples) sample[0] += offset;
}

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
    rebase(track);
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

/** @param {Spans} spans @param {number} count @param {Uint8Array} bytes @param {number} at */
function readMerged({ merged, flags }, count, bytes, at) {
  for (const name of ['spans', 'busy', 'offCpu']) {
    at = readColumn(bytes, at, merged[name] = new Float64Array(count));
  }
  merged.index = new Float64Array(count);
  for (let i = 0, found = 0; found < count && i < flags.length; i++) {
    if (flags[i] & MERGED) merged.index[found++] = i;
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
  readMerged(spans, metadata.mergedSpans, bytes, at);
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

/** Snapshots may overlap, and then the waker is sought in the wait's own first.
 * @param {Recording} recording @param {import('./types.js').Wakeup} wakeup */
function findWaker(recording, wakeup) {
  const { spans, tracks } = recording, { snapshot } = trackOf(recording, wakeup.span);
  const own = tracks.filter(track => track.tid === wakeup.tid && !track.baseline);
  wakeup.source = -1;
  if (wakeup.trackIndex < 0) return;
  for (const track of [...own.filter(each => each.snapshot === snapshot),
    ...own.filter(each => each.index === wakeup.trackIndex)]) {
    const time = Number(BigInt(wakeup.at) - track.base);
    let span = bisect(track.first, track.first + track.spans, i => spans.start[i] > time) - 1;
    if (span < track.first) continue;
    while (span >= 0 && spans.start[span] + spans.duration[span] < time) span = spans.parent(span);
    if (span < 0) continue;
    Object.assign(wakeup, { source: span, time });
    return;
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
  const profiles = metadata.profiles.filter(profile => profile.paths.length);
  const recording = { ...metadata, profiles, spans, counted };
  for (const wakeup of recording.wakeups) findWaker(recording, wakeup);
  return recording;
}
