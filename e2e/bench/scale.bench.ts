// Plimsoll beside Nomad's own UI, curl and the server itself, at 1,000 nodes.

import { HEATMAP_DRAWN, usualColdLoad } from "../measures/browser.ts";
import { PAGES, bytes, lag, processTime, recomputation } from "../measures/change.ts";
import { peakMemory, serverPid } from "../measures/process.ts";
import { ready, requestsOfAStart, start } from "../measures/start.ts";
import { idleLoad, requests } from "../measures/viewers.ts";
import { report } from "../support/figures.ts";
import { test } from "../support/fixtures.ts";
import { thousand } from "../support/large.ts";

const TOPOLOGY_DRAWN = "document.querySelectorAll('.topo-viz-node').length >= 1000";

test("a real cluster of 1,000 nodes and 20,000 allocations", async ({ lab, browser, page }) => {
  const nomad = await thousand(lab);
  // Before anything here adds to it.
  const nomadsPeak = peakMemory(serverPid(nomad));
  console.log("Nomad's CPU, in percent of a core:", await idleLoad(lab, nomad));
  const { curl, plimsoll } = await start(lab, nomad.address, await requestsOfAStart(lab, nomad.address));
  const rows: Record<string, number[]> = {
    "Start, ms, against curl": [curl, plimsoll],
    "Requests in a minute, 200 viewers against one": await requests(lab, nomad.address),
  };

  // Far more often than usual, so that full lists fall within the measurement.
  const { url, child } = await ready(lab, nomad.address, "--resync", "10s");
  const ours = await usualColdLoad(browser, `${url}/placement`, HEATMAP_DRAWN, 5);
  for (const [name, link] of Object.entries(PAGES))
    console.log(`Lag of the ${name}, ms:`, await lag(page, nomad, url + link));
  const { first, change } = await bytes(page, nomad, url);
  const recomputed = await recomputation(lab, url);
  rows["Bytes for one allocation, against the first view"] = [first, change];
  rows["Peak memory, MiB, against Nomad's"] = [nomadsPeak, peakMemory(child.pid)];
  await child.stop();

  const unlisting = await ready(lab, nomad.address, "--resync", "1h");
  for (const [name, link] of Object.entries(PAGES)) {
    rows[`One change of the ${name}, ms, against recomputing`] = recomputed[link];
    rows[`One change of the ${name}, in the whole process`] = [
      recomputed[link][0],
      await processTime(lab, nomad, unlisting, link),
    ];
  }
  report(["reference", "Plimsoll"], rows);

  const theirs = await usualColdLoad(browser, `${nomad.address}/ui/topology`, TOPOLOGY_DRAWN, 3);
  report(["Plimsoll", "/ui/topology"], {
    "Cold load, CPU ms": [ours.cpu, theirs.cpu],
    "Memory, MiB": [ours.memory, theirs.memory],
    "Sent, kB": [ours.kilobytes, theirs.kilobytes],
  });
});
