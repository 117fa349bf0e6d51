// keys.js: what the keyboard does.
import { TABS } from './app.js';
import { byId, isFocusLost } from './dom.js';
import { togglePanels } from './panels.js';

/** @typedef {import('./app.js').App} App */

// By their place, so that they lie under one hand in any layout: zoom, then pan.
/** @type {Record<string, [number, number]>} */
const MOVES = { KeyW: [-1, 0], KeyS: [1, 0], KeyA: [0, -1], KeyD: [0, 1] };
// A tap moves as far as holding does in this time, and holding takes over after it.
const TAP_SECONDS = 0.12;
const ZOOM_RATE = 4.5, PAN_RATE = 1.25; // for each second

/** Zooms and pans smoothly for as long as keys are held. */
class KeyNavigation {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    /** @type {Map<string, number>} each key that is down, and until when it has had its effect */
    this.held = new Map();
    this.frame = 0;
    addEventListener('keyup', event => this.held.delete(event.code));
    addEventListener('blur', () => this.held.clear());
  }

  /** At the pointer; or else at the selected call, if that is in view. */
  anchor() {
    const { gestures, chart: { view } } = this.app, [start, end] = view.timesOf(view.selected);
    const middle = ((start + end) / 2 - view.from) / view.length;
    return gestures.anchor ?? (view.selected >= 0 && middle > 0 && middle < 1 ? middle : 0.5);
  }

  /** @param {string} code @param {number} seconds */
  move(code, seconds) {
    const [zoom, pan] = MOVES[code], { view } = this.app.chart;
    view.zoom(Math.exp(zoom * ZOOM_RATE * seconds), this.anchor());
    view.pan(pan * PAN_RATE * seconds);
    this.app.gestures.unhover();
  }

  /** @param {string} code */
  press(code) {
    if (this.held.has(code)) return;
    this.move(code, TAP_SECONDS);
    this.held.set(code, performance.now() + 1000 * TAP_SECONDS);
    this.frame ||= requestAnimationFrame(now => this.tick(now));
  }

  /** @param {number} now */
  tick(now) {
    for (const [code, until] of this.held) {
      if (now <= until) continue;
      this.move(code, Math.min(TAP_SECONDS, (now - until) / 1000));
      this.held.set(code, now);
    }
    this.frame = this.held.size && requestAnimationFrame(next => this.tick(next));
  }
}

/** The outermost call in view of a lane.
 * @param {App} app @param {import('./lanes.js').Lane} lane */
function enterLane({ chart: { view } }, lane) {
  return lane.spanAt(0, view.from + view.length / 2, Infinity);
}

/** @type {Record<string, number>} */
const ALONG_ROW = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/** No such move zooms, and only one along a row pans. @param {App} app @param {string} key */
function moveSelection(app, key) {
  const { view } = app.chart, { selected } = view, lane = view.laneOf(selected);
  if (!lane) {
    app.step(enterLane(app, view.lanes[0]));
  } else if (key in ALONG_ROW) {
    const next = lane.beside(selected, ALONG_ROW[key]);
    view.reveal(next);
    app.step(next);
  } else if (key === 'ArrowUp') {
    if (lane.depthOf(selected)) app.step(lane.spans.parent(selected));
  } else if (lane.holds(selected + 1) && lane.depthOf(selected + 1) > lane.depthOf(selected)) {
    const callee = lane.calleeInView(selected, view.from, view.length);
    if (callee >= 0) app.step(callee);
    else app.status.say('None of its callees is in view.', ['Fit it', () => app.fitSelection()]);
  }
}

/** @param {App} app @param {number} by */
function changeLane(app, by) {
  const { lanes, selected } = app.chart.view;
  const lane = lanes[lanes.findIndex(each => each.holds(selected)) + by];
  if (lane) app.step(enterLane(app, lane));
}

/** @param {App} app @param {number} by */
function changeSnapshot(app, by) {
  const { snapshots } = app.recording, next = snapshots[snapshots.indexOf(app.snapshot) + by];
  if (next) app.showSnapshot(next);
}

export function showHelp() {
  /** @type {HTMLDialogElement} */ (byId('help')).showModal();
}

/** @param {App} app @returns {Record<string, () => void>} */
function commandsOf(app) {
  return {
    ...Object.fromEntries(TABS.map((tab, i) => [String(i + 1), () => app.showTab(tab)])),
    '0': () => app.fitAll(),
    'f': () => app.fitSelection(),
    't': () => app.goToTrigger(),
    'j': () => changeLane(app, 1),
    'k': () => changeLane(app, -1),
    '[': () => changeSnapshot(app, -1),
    ']': () => changeSnapshot(app, 1),
    '/': () => app.search.input.select(),
    'p': togglePanels,
    '?': showHelp,
    'escape': () => app.escape(),
  };
}

/** @param {App} app */
export function listenToKeys(app) {
  const navigation = new KeyNavigation(app), commands = commandsOf(app), { canvas } = app.chart;
  addEventListener('keydown', event => {
    const { key, code, target } = event, command = commands[key.toLowerCase()];
    // Some layouts type brackets with AltGr, which Windows reports as Ctrl and Alt.
    const hasModifier = event.metaKey || event.ctrlKey !== event.altKey;
    if (hasModifier || event.defaultPrevented || byId('help').hasAttribute('open')) return;
    const onChart = target === canvas || target === document.body;
    if (target === app.search.input) {
      if (key === 'Enter') app.finder.findNext(event.shiftKey);
      else if (key === 'Escape') app.search.clear();
      else return;
      // The keys go back to the chart, unless there is a text to correct.
      if (key === 'Escape' || app.search.matchesAny()) canvas.focus();
    } else if (code in MOVES) {
      navigation.press(code);
    } else if (onChart && (key.startsWith('Arrow') || key in ALONG_ROW)) {
      moveSelection(app, key);
    } else if (onChart && key === 'Enter') {
      app.finder.findNext(event.shiftKey);
    } else if (command) {
      command();
    } else {
      return;
    }
    event.preventDefault();
    if (isFocusLost()) canvas.focus();
  });
  // A button may remove or hide itself.
  addEventListener('click', ({ target }) => {
    if (target instanceof HTMLButtonElement && isFocusLost()) canvas.focus();
  });
}
