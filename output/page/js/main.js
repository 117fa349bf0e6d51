// main.js: unpacks the recording, fills in the header and connects the controls.
import { App, TABS } from './app.js';
import { CUT_END, unpack } from './data.js';
import { byId, element, moveFocusWithKeys } from './dom.js';
import { showBound, showTime } from './format.js';
import { makeDividerMovable, togglePanels } from './gestures.js';
import { listenToKeys, showHelp } from './keys.js';

/** @typedef {import('./data.js').Recording} Recording */

/** @param {Recording} recording @param {import('./data.js').Snapshot} snapshot */
function snapshotOption({ spans, functions, unit }, { number, reason, trigger }) {
  const parts = [`Snapshot ${number}`];
  if (reason !== 'unknown') parts.push(reason);
  if (trigger >= 0) {
    const took = showBound(showTime(spans.callTime(trigger), unit), !spans.isTimed(trigger));
    if (!(spans.flags[trigger] & CUT_END)) parts.push(took);
    parts.push(functions[spans.fn[trigger]].name.slice(0, 60));
  }
  return element('option', { value: String(number) }, parts.join(' · '));
}

/** @param {Recording} recording */
function showHeader(recording) {
  const { title, source, unit, snapshots } = recording;
  const program = title.replace(/^.*? -- /, '');
  document.title = `${program} · tickwise`;
  Object.assign(byId('title'), { textContent: program, title });
  byId('clock').textContent =
    `${source} · ${unit === 'ns' ? 'real time' : 'counts instructions, not time'}`;
  for (const snapshot of snapshots) byId('snapshot').append(snapshotOption(recording, snapshot));
}

/** @param {Recording} recording */
function noticeFor({ counted, maxDepth, minDuration, partial, unit }) {
  if (!counted) return 'No calls were chosen, so there is nothing to show.';
  const left = [];
  if (minDuration) left.push(`shorter than ${showTime(minDuration, unit)}`);
  if (maxDepth >= 0) left.push(`deeper than ${maxDepth}`);
  if (!left.length) return partial;
  const pruned = `Calls ${left.join(' or ')} are left out, and count as their callers' own time.`;
  return `${pruned} ${partial}`.trim();
}

/** @param {App} app */
function connectControls(app) {
  /** @type {Record<string, () => void>} */
  const clicks = {
    ...Object.fromEntries(TABS.map(tab => [`tab-${tab}`, () => app.showTab(tab)])),
    'theme': () => app.setTheme(!app.chart.theme.dark),
    'show-help': showHelp,
    'why': () => app.compare(app.snapshot.trigger),
    'go-trigger': () => app.goToTrigger(),
    'show-panels': togglePanels,
    'go-all': () => app.fitAll(),
  };
  for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener('click', action);
  moveFocusWithKeys(TABS.map(tab => byId(`tab-${tab}`)), 'ArrowLeft', 'ArrowRight');
  const picker = /** @type {HTMLSelectElement} */ (byId('snapshot'));
  const { snapshots } = app.recording;
  picker.addEventListener('change', () => app.showSnapshot(snapshots[picker.selectedIndex]));
  makeDividerMovable();
  listenToKeys(app);
}

async function start() {
  const block = byId('data'), recording = await unpack(block.textContent ?? '');
  block.remove();
  showHeader(recording);
  byId('notice').textContent = noticeFor(recording);
  byId('notice').hidden = !noticeFor(recording);
  if (!recording.counted) return;

  const prefersDark = matchMedia('(prefers-color-scheme: dark)');
  const app = new App(recording, prefersDark.matches);
  prefersDark.addEventListener('change', () => app.setTheme(prefersDark.matches));
  connectControls(app);
  app.chart.draw();
  // Sorting a million calls can wait until there is something to look at.
  await new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
  performance.mark('drawn');
  const busiest = app.table.costs.reduce((most, cost) => (cost.self > most.self ? cost : most));
  if (app.histogram.fn < 0) app.showFunction(busiest.fn);
}

start().catch(error => {
  byId('notice').textContent = `This page is damaged, or the browser is too old for it: ${error}`;
  byId('notice').hidden = false;
  throw error;
});
