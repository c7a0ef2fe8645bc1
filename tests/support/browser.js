// Chromium, as the console's tests and its benchmark drive it.

import { createHmac } from "node:crypto";
import { chromium } from "playwright-core";

const QUIET = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-quic",
  "--no-first-run",
];

/** Gives a page, and a list that collects whatever goes wrong in it. It can reach only that origin. */
export async function launch(executablePath, origin) {
  const browser = await chromium.launch({ executablePath, args: QUIET });
  const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
  const problems = [];
  page.setDefaultTimeout(90000);
  page.on(
    "console",
    (message) =>
      ["error", "warning"].includes(message.type()) &&
      problems.push(`${message.text()} (${message.location().url})`),
  );
  page.on("pageerror", (error) => problems.push(error.stack));
  await page.route(
    (url) => url.origin !== origin,
    (route) => {
      problems.push(`an outside request: ${route.request().url()}`);
      return route.abort();
    },
  );
  return { browser, page, problems };
}

/** RFC 6238, for a key in base32. */
export function totp(key, step) {
  const bits = [...key].map((letter) =>
    "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567".indexOf(letter).toString(2).padStart(5, "0"),
  );
  const bytes = Buffer.from(
    bits
      .join("")
      .match(/.{8}/g)
      .map((byte) => parseInt(byte, 2)),
  );
  const counter = Buffer.alloc(8);
  counter.writeBigUInt64BE(BigInt(step));
  const mac = createHmac("sha1", bytes).update(counter).digest();
  return String((mac.readUInt32BE(mac[19] & 15) & 0x7fffffff) % 1e6).padStart(6, "0");
}

/** Saves the page in both themes, wide and at a phone's width. It must never scroll sideways. */
export async function photograph(page, problems, stem) {
  for (const [width, height] of [
    [390, 800],
    [1360, 860],
  ]) {
    await page.setViewportSize({ width, height });
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({
        path: `${stem}-${width}-${colorScheme}.png`,
        fullPage: true,
        caret: "initial",
      });
    }
    const overflows = await page.evaluate(() =>
      [document.documentElement, ...document.querySelectorAll("dialog")].some(
        (box) => box.scrollWidth > box.clientWidth,
      ),
    );
    if (overflows) problems.push(`${stem} scrolls sideways at ${width} pixels`);
  }
}
