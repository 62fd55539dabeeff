// 10,000 nodes against 1,000, both as a replay of a real server's replies.

import type { Browser, Page } from "@playwright/test";
import { HEATMAP_DRAWN, interactions, usualColdLoad } from "../measures/browser.ts";
import { PAGES, bytes, lag, processTime, recomputation } from "../measures/change.ts";
import { cpuShare, peakMemory } from "../measures/process.ts";
import { replay } from "../measures/replay.ts";
import { ready, requestsOfAStart, start } from "../measures/start.ts";
import { requests } from "../measures/viewers.ts";
import { report } from "../support/figures.ts";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { thousand } from "../support/large.ts";
import type { Nomad } from "../support/nomad.ts";
import { screenshots } from "../support/pages.ts";

async function measure(lab: Lab, browser: Browser, page: Page, nomad: Nomad, times: number) {
  const { address, paths } = await replay(lab, nomad.address, await requestsOfAStart(lab, nomad.address), times);
  const { curl, plimsoll } = await start(lab, address, paths, 3);
  const [one, many] = await requests(lab, address);
  // A list would undo the changes, since it was recorded before them.
  const server = await ready(lab, address, "--resync", "1h");
  const load = await usualColdLoad(browser, `${server.url}/placement`, HEATMAP_DRAWN, 5);
  const figures: Record<string, number> = {
    "Cold load, CPU ms": load.cpu,
    "Browser memory, MiB": load.memory,
    "Sent, kB": load.kilobytes,
    "Start, ms": plimsoll,
    "curl, ms": curl,
    "Requests in a minute, one viewer": one,
    "Requests in a minute, 200 viewers": many,
  };
  const tab = await page.context().newPage();
  Object.assign(figures, await interactions(tab, server.url));
  await screenshots(tab, `bench-placement-${1000 * times}`);
  await tab.close();
  for (const [name, link] of Object.entries(PAGES)) {
    figures[`Lag of the ${name}, p95 ms`] = (await lag(page, nomad, server.url + link, 100)).p95;
    figures[`CPU for one change of the ${name}, ms`] = await processTime(lab, nomad, server, link);
  }
  figures["Bytes for one allocation"] = (await bytes(page, nomad, server.url)).change;

  // A purge brings on a list, beside the picture that is held.
  await nomad.api("job/brief-0?purge=true", undefined, "DELETE");
  const busy = () => cpuShare(server.child.pid, 300);
  await expect.poll(busy, { intervals: [0], timeout: 120_000 }).toBeGreaterThan(30);
  await expect.poll(busy, { timeout: 120_000 }).toBeLessThan(5);
  figures["Peak memory, MiB"] = peakMemory(server.child.pid);
  const recomputed = await recomputation(lab, server.url);
  for (const [name, link] of Object.entries(PAGES)) figures[`Recomputing the ${name}, ms`] = recomputed[link][0];
  await server.child.stop();
  console.log(`At ${times},000 nodes:`, figures);
  return figures;
}

test("ten times the nodes and allocations", async ({ lab, browser, page }) => {
  const nomad = await thousand(lab);
  const [small, large] = [await measure(lab, browser, page, nomad, 1), await measure(lab, browser, page, nomad, 10)];
  const rows = Object.keys(small).map((name): [string, number[]] => [name, [small[name], large[name]]]);
  report(["1,000 nodes", "10,000 nodes"], Object.fromEntries(rows));
});
