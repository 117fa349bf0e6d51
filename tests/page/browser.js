// Runs a headless Chromium, and takes commands for it from browser.py.
//
// usage: node browser.js CHROMIUM PIXEL_RATIO
// Each line of input is [METHOD, ARGUMENT...], where METHOD is one of `extras` or a path into
// Playwright's page, such as "mouse.move". A line with {"value"} or {"error"} answers it.
import { createInterface } from 'node:readline';
import { chromium } from 'playwright-core';

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking',
    '--disable-component-update', '--disable-sync', '--disable-lcd-text'],
});
const page = await browser.newPage({ deviceScaleFactor: Number(process.argv[3]), offline: true });
page.setDefaultTimeout(60_000);

// Errors, dialogs and requests, none of which a self-contained page should cause.
const problems = [];
page.on('console', message => {
  if (message.type() === 'error') problems.push(`console: ${message.text()}`);
});
page.on('pageerror', error => problems.push(`exception: ${error.stack}`));
page.on('request', request => {
  if (!request.isNavigationRequest()) problems.push(`request: ${request.url()}`);
});
page.on('dialog', dialog => {
  problems.push(`dialog: ${dialog.message()}`);
  dialog.dismiss();
});

const extras = {
  takeProblems: () => problems.splice(0),

  async saveDownload(selector, path) {
    const [download] = await Promise.all([page.waitForEvent('download'), page.click(selector)]);
    await download.saveAs(path);
  },
};

async function call(method, ...parameters) {
  if (method in extras) return extras[method](...parameters);
  const path = method.split('.'), name = path.pop();
  const value = await path.reduce((object, key) => object[key], page)[name](...parameters);
  return /^(goto|reload|waitFor|screenshot)/.test(name) ? null : value;
}

for await (const line of createInterface({ input: process.stdin })) {
  const reply = await call(...JSON.parse(line))
    .then(value => ({ value: value ?? null }), error => ({ error: error.message }));
  process.stdout.write(`${JSON.stringify(reply)}\n`);
}
await browser.close();
