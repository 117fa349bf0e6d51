// address.js: keeps the place in the address, so that a reload or a copied link returns to it.
import { UNIT } from './spans.js';

/**
 * @typedef {import('./app.js').App} App
 * @typedef {import('./viewport.js').Viewport} Viewport
 */

// Browsers refuse a page that changes its address more often.
const PAUSE_MS = 120;

/** "FROM,LENGTH,SCROLL,ID", where ID is that of the selected call. @param {Viewport} view */
function describeView(view) {
  const { from, length, scroll, selected } = view, id = view.laneOf(selected)?.spans.id[selected];
  return [Math.round(from) / UNIT, Math.round(length) / UNIT, scroll, id].join();
}

/** An address may have been edited, or be of another recording.
 * @param {Viewport} view @param {string | null} text */
function restoreView(view, text) {
  const [from, length, scroll, id] = (text ?? '').split(',').map(parseFloat);
  if (![from, length, scroll].every(Number.isFinite)) return;
  view.show(from * UNIT, length * UNIT);
  view.scroll = Math.max(0, scroll);
  view.selected = view.spanWithId(id);
}

/** @param {App} app */
function describePlace(app) {
  const { recording, snapshot, tab, figures, finder } = app;
  const fields = {
    snapshot: snapshot.number || '',
    tab,
    timeline: snapshot.number ? describeView(app.timeline) : '',
    view: tab === 'timeline' ? '' : describeView(app.chart.view),
    scale: tab === 'compare' && app.comparison?.toScale ? 'same' : '',
    sums: figures.profile === recording.profiles[0] ? '' : 'snapshots',
    cpu: figures.hasWaits ? Number(figures.onCpu) : '',
    find: app.search.input.value,
    function: finder.chosen < 0 ? '' : finder.chosen,
  };
  return `#${Object.entries(fields).filter(([, value]) => value !== '')
    .map(([name, value]) => `${name}=${encodeURIComponent(value).replaceAll('%2C', ',')}`)
    .join('&')}`;
}

/** @param {App} app @param {URLSearchParams} fields */
function restorePlace(app, fields) {
  const { snapshots, profiles, functions } = app.recording;
  app.setFigures(fields.has('sums') ? profiles[profiles.length - 1] : profiles[0],
    fields.has('cpu') ? fields.get('cpu') === '1' : undefined);
  app.search.set(fields.get('find') ?? '');
  const fn = parseInt(fields.get('function') ?? '');
  app.showTab('timeline');
  app.showSnapshot(snapshots.find(each => String(each.number) === fields.get('snapshot'))
    ?? app.snapshot);
  restoreView(app.timeline, fields.get('timeline'));
  app.showTab(app.tabs.find(tab => tab === fields.get('tab')) ?? app.tabs[0]);
  if (app.tab === 'compare' && app.comparison) {
    app.compare(app.comparison.slow, fields.has('scale'));
  }
  const { view } = app.chart;
  restoreView(view, fields.get(app.tab === 'timeline' ? 'timeline' : 'view'));
  app.select(view.selected);
  if (functions[fn]) app.finder.choose(fn);
}

export class Address {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.timer = 0;
    addEventListener('hashchange', event => this.read(event.newURL));
    addEventListener('blur', () => this.write());
  }

  read(url = location.href) {
    const { hash } = new URL(url);
    if (hash) restorePlace(this.app, new URLSearchParams(hash.slice(1)));
  }

  write() {
    this.timer = 0;
    const hash = describePlace(this.app);
    if (hash !== location.hash) history.replaceState(null, '', hash);
  }

  writeSoon() {
    this.timer ||= setTimeout(() => this.write(), PAUSE_MS);
  }
}
