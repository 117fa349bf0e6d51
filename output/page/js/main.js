// main.js: unpacks the recording, starts the page and connects its controls.
import { App, TABS } from './app.js';
import { unpack } from './data.js';
import { byId, moveFocusWithKeys } from './dom.js';
import { showHeader, showNotice } from './header.js';
import { listenToKeys, showHelp } from './keys.js';
import { makeDividerMovable, togglePanels } from './panels.js';
import { prefersDark, rememberTheme } from './theme.js';

/** @param {App} app */
function connectControls(app) {
  const { snapshots, profiles } = app.recording;
  /** @type {Record<string, () => void>} */
  const clicks = {
    ...Object.fromEntries(TABS.map(tab => [`tab-${tab}`, () => app.showTab(tab)])),
    'theme': () => {
      app.setTheme(!app.chart.theme.dark);
      rememberTheme(app.chart.theme.dark);
    },
    'show-help': showHelp,
    'why': () => app.compare(app.snapshot.trigger),
    'go-trigger': () => app.goToTrigger(),
    'show-panels': togglePanels,
    'go-all': () => app.fitAll(),
    'on-cpu': () => app.setFigures(app.figures.profile, !app.figures.onCpu),
  };
  for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener('click', action);
  /** @param {string} id @param {(index: number) => void} choose */
  const onChange = (id, choose) => {
    const picker = /** @type {HTMLSelectElement} */ (byId(id));
    picker.addEventListener('change', () => choose(picker.selectedIndex));
  };
  onChange('snapshot', index => app.showSnapshot(snapshots[index]));
  onChange('sums', index => app.setFigures(profiles[index]));
  moveFocusWithKeys(app.tabs.map(tab => byId(`tab-${tab}`)), 'ArrowLeft', 'ArrowRight');
  matchMedia('(prefers-color-scheme: dark)')
    .addEventListener('change', () => app.setTheme(prefersDark()));
  makeDividerMovable();
  listenToKeys(app);
}

async function start() {
  const block = byId('data'), recording = await unpack(block.textContent ?? '');
  block.remove();
  showHeader(recording);
  if (!recording.profiles.length || !recording.counted && !recording.profiles[0].summary) {
    showNotice('No calls were chosen, so there is nothing to show.');
    return;
  }
  const app = new App(recording, prefersDark());
  connectControls(app);
  app.address.read();
  app.chart.draw();
  // Going through a million calls can wait until there is something to look at.
  await new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
  performance.mark('drawn');
  if (app.histogram.fn < 0) app.showFunction(app.figures.busiest());
}

start().catch(error => {
  showNotice(`This page is damaged, or the browser is too old for it: ${error}`);
  throw error;
});
