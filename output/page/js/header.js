// header.js: what the page says above the chart: the program, its snapshots, and what is left out.
import { showCaptured } from './details.js';
import { byId, element } from './dom.js';
import { showBound, showTime } from './format.js';
import { CUT_END } from './spans.js';

/** @typedef {import('./types.js').Recording} Recording */

const LONGEST_PART = 60;

/** @param {Recording} recording @param {import('./types.js').Snapshot} snapshot */
function snapshotOption({ spans, functions, unit }, snapshot) {
  const { number, reason, trigger } = snapshot, parts = [`Snapshot ${number}`];
  if (reason !== 'unknown') parts.push(reason);
  if (trigger >= 0) {
    const took = showBound(showTime(spans.callTime(trigger), unit), !spans.isTimed(trigger));
    if (!(spans.flags[trigger] & CUT_END)) parts.push(took);
    parts.push(functions[spans.fn[trigger]].name);
  }
  if (snapshot.captured) parts.push(showCaptured(snapshot));
  return element('option', { value: String(number) },
    parts.map(part => part.slice(0, LONGEST_PART)).join(' · '));
}

/** @param {Recording} recording */
export function showHeader(recording) {
  const { title, source, unit, snapshots } = recording;
  const program = title.replace(/^.*? -- /, '');
  document.title = `${program} · tickwise`;
  Object.assign(byId('title'), { textContent: program, title });
  byId('clock').textContent =
    `${source} · ${unit === 'ns' ? 'real time' : 'counts instructions, not time'}`;
  for (const snapshot of snapshots) byId('snapshot').append(snapshotOption(recording, snapshot));
  byId('snapshot').hidden = !snapshots.length;
}

/** @param {string} text */
export function showNotice(text) {
  Object.assign(byId('notice'), { textContent: text, hidden: !text });
}

/** @param {Recording} recording @param {import('./types.js').Profile} profile */
export function noticeFor({ counted, maxDepth, minDuration, merging, unit }, { partial }) {
  const left = [];
  if (minDuration) left.push(`shorter than ${showTime(minDuration, unit)}`);
  if (maxDepth >= 0) left.push(`deeper than ${maxDepth}`);
  const pruned = `Calls ${left.join(' or ')} are left out of the timeline, where they count as `
    + 'their callers\' own time. The table, histograms and flame graph count them.';
  const empty = 'This page has only the summary. A timeline needs snapshots, as from --trigger.';
  return [left.length ? pruned : !counted && empty, merging && `${merging}.`, partial]
    .filter(Boolean).join(' ');
}
