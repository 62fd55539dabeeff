// Opens every page of the demo in Firefox, and applies a plan there.
// Puppeteer drives it, because Playwright needs a Firefox build of its own.

import { join } from "node:path";
import { launch } from "puppeteer-core";
import { expect, test } from "../support/fixtures.ts";
import { ROOT } from "../support/process.ts";

const PAGES = {
  overview: "/",
  placement: "/placement?node=shop-12",
  allocations: "/placement?filter=pool%3Dshop&metric=used_memory",
  coverage: "/coverage",
  gap: "/coverage/default/autoscaler",
  jobs: "/jobs",
  job: "/jobs/shop/cache",
  node: "/nodes/shop-12",
  rebalance: "/rebalance",
  "what-if": "/what-if?drain=worker-01",
  scheduler: "/scheduler",
  wall: "/?embed=1&wall=1",
  help: "/help/tour",
};

const NO_OUTSIDE_REQUESTS = {
  "network.dns.disabled": true,
  "network.proxy.type": 0,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
};

/** Runs in the page. Whether it fits the window, and each of its maps has been drawn. */
function isDrawn(): boolean {
  const hasColours = (canvas: HTMLCanvasElement) =>
    new Set(canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data).size > 50;
  const maps = [...document.querySelectorAll<HTMLCanvasElement>(".heatmap > canvas")];
  return document.documentElement.scrollWidth <= window.innerWidth && maps.every(hasColours);
}

test("the pages work in Firefox", async ({ lab }) => {
  const executablePath = process.env.FIREFOX;
  if (!executablePath) throw new Error("FIREFOX is not set; run this with scripts/bench firefox");
  const { url } = await lab.serve({ PLIMSOLL_OPERATOR_KEY: "" }, "--demo");
  const browser = await launch({
    browser: "firefox",
    executablePath,
    extraPrefsFirefox: NO_OUTSIDE_REQUESTS,
    defaultViewport: { width: 1440, height: 900 },
  });
  lab.onCleanup(() => browser.close());
  const page = await browser.newPage();
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(String(error)));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  const textOf = (selector: string) => page.evaluate((it) => document.querySelector(it)?.textContent ?? "", selector);
  const click = (text: string) => page.locator(`::-p-text(${text})`).click();

  for (const [name, path] of Object.entries(PAGES)) {
    await page.goto(url + path);
    await expect.poll(() => textOf("h1"), name).not.toBe("");
    await expect.poll(() => page.evaluate(isDrawn), name).toBe(true);
    await page.screenshot({ path: join(ROOT, "e2e/screenshots", `firefox-${name}.png`) });
  }

  await page.goto(`${url}/placement`);
  await page.locator(".heatmap > canvas").click({ offset: { x: 30, y: 60 } });
  await expect.poll(() => textOf(".panel")).toContain("worker-01");
  await click("Overview");
  await click("worker-09 is running out of CPU");
  await expect.poll(() => textOf(".finding")).toContain("Top consumers");
  await page.goto(url + PAGES.gap);
  for (const text of ["Review the move", "Apply plan…", "Move 1 allocation"]) await click(text);
  await expect.poll(() => textOf("h1")).toBe("Done: autoscaler now runs on shop-12");
  expect(errors).toEqual([]);
});
