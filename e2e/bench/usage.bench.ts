// Measures how often Plimsoll polls clients for usage, with 1 and 50 viewers. Also saves screenshots of large heatmaps.

import { Agent, type IncomingMessage } from "node:http";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "../support/fixtures.ts";
import { generateNodes, loadWorkload, simulateNodes } from "../support/large-cluster.ts";
import { saveScreenshots } from "../support/pages.ts";
import { startProxy } from "../support/proxy.ts";

const VIEWS = {
  nodes: "",
  racks: "group=meta.rack&metric=distance&sort=highest",
  allocations: "filter=dc1-general-00",
  jobs: "view=jobs",
  highlighted: "job=security-agent",
};
/** The measuring window, which is two rounds of polling at 1,000 nodes. */
const WINDOW = 40_000;

for (const count of [200, 1_000]) {
  test(`${count} nodes`, async ({ lab, page }) => {
    const nomad = await lab.startNomad();
    await simulateNodes(lab, nomad, await generateNodes(count));
    await loadWorkload(nomad, count);
    let requests = 0;
    const beforeRequest = ({ url = "" }: IncomingMessage) => {
      if (url.startsWith("/v1/client/")) requests++;
      return true;
    };
    const agent = new Agent({ keepAlive: true, maxSockets: 60 });
    const { url } = await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest, agent }) });
    for (const [name, query] of Object.entries(VIEWS)) {
      await page.goto(`${url}/placement?${query}`);
      await expect(page.getByRole("application")).toHaveAccessibleName(/ [1-9][\d,]* nodes/, { timeout: 120_000 });
      await saveScreenshots(page, `bench-${count}-${name}`);
    }

    await page.goto(`${url}/placement?metric=used_cpu`);
    await expect(page.getByText("No usable measurement")).toBeVisible();
    await saveScreenshots(page, `bench-${count}-unreachable`);
    const rate = async () => {
      const before = requests;
      await setTimeout(WINDOW);
      return (requests - before) / (WINDOW / 1_000);
    };
    const oneViewer = await rate();
    const address = `${url.replace("http", "ws")}/api/v1/live?link=${encodeURIComponent("/placement?metric=used_memory")}`;
    const open = (address: string) =>
      Promise.all(
        Array.from({ length: 49 }, () => new Promise((done) => (new WebSocket(address).onmessage = () => done(true)))),
      );
    await page.evaluate(open, address);
    const fiftyViewers = await rate();
    console.table({
      [`${count} nodes`]: {
        "requests a second, 1 viewer": oneViewer,
        "50 viewers": fiftyViewers,
        ratio: fiftyViewers / oneViewer,
      },
    });
  });
}
