// Compares Plimsoll at 1,000 nodes with Nomad's own UI, with curl, and with the Nomad server.

import { test } from "../support/fixtures.ts";
import { startThousandNodes } from "../support/large-cluster.ts";
import { printComparison } from "../support/stats.ts";
import { HEATMAP_DRAWN, medianColdLoad } from "./support/browser.ts";
import { PAGES, measureBytes, measureCpuPerChange, measureLag, measureRecomputation } from "./support/change-cost.ts";
import { countRequests, measureIdleLoad } from "./support/nomad-load.ts";
import { peakMemory, serverPid } from "./support/process-stats.ts";
import { measureStartup, serveUntilReady, startupRequests } from "./support/startup.ts";

const TOPOLOGY_DRAWN = "document.querySelectorAll('.topo-viz-node').length >= 1000";

test("a real cluster of 1,000 nodes and 20,000 allocations", async ({ lab, browser, page }) => {
  const nomad = await startThousandNodes(lab);
  // Read Nomad's peak memory first, before this benchmark raises it.
  const nomadPeakMemory = peakMemory(serverPid(nomad));
  console.log("Nomad's CPU, in percent of a core:", await measureIdleLoad(lab, nomad));
  const { curl, plimsoll } = await measureStartup(lab, nomad.address, await startupRequests(lab, nomad.address));
  const rows: Record<string, number[]> = {
    "Start, ms, against curl": [curl, plimsoll],
    "Requests in a minute, 200 viewers against one": await countRequests(lab, nomad.address),
  };

  // Resync far more often than the default, so that the measurement includes full resyncs.
  const { url, child } = await serveUntilReady(lab, nomad.address, "--resync", "10s");
  const plimsollLoad = await medianColdLoad(browser, `${url}/placement`, HEATMAP_DRAWN, 5);
  for (const [name, link] of Object.entries(PAGES))
    console.log(`Lag of the ${name}, ms:`, await measureLag(page, nomad, url + link));
  const { first, change } = await measureBytes(page, nomad, url);
  const recomputed = await measureRecomputation(lab, url);
  rows["Bytes for one allocation, against the first view"] = [first, change];
  rows["Peak memory, MiB, against Nomad's"] = [nomadPeakMemory, peakMemory(child.pid)];
  await child.stop();

  const withoutResync = await serveUntilReady(lab, nomad.address, "--resync", "1h");
  for (const [name, link] of Object.entries(PAGES)) {
    rows[`One change of the ${name}, ms, against recomputing`] = recomputed[link];
    rows[`One change of the ${name}, CPU of the process`] = [
      recomputed[link][0],
      await measureCpuPerChange(lab, nomad, withoutResync, link),
    ];
  }
  printComparison(["reference", "Plimsoll"], rows);

  const topologyLoad = await medianColdLoad(browser, `${nomad.address}/ui/topology`, TOPOLOGY_DRAWN, 3);
  printComparison(["Plimsoll", "/ui/topology"], {
    "Cold load, CPU ms": [plimsollLoad.cpu, topologyLoad.cpu],
    "Memory, MiB": [plimsollLoad.memory, topologyLoad.memory],
    "Sent, kB": [plimsollLoad.kilobytes, topologyLoad.kilobytes],
  });
});
