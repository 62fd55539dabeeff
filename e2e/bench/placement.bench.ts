// The large heatmap on a real server: a screenshot of each view, and what polling costs Nomad as viewers come.

import { Agent, type IncomingMessage } from "node:http";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "../support/fixtures.ts";
import { fill, play, variedNodes } from "../support/large.ts";
import { screenshots } from "../support/pages.ts";
import { proxy } from "../support/proxy.ts";

const VIEWS = {
  nodes: "",
  racks: "group=meta.rack&metric=distance&sort=highest",
  inside: "filter=dc1-general-00",
  jobs: "view=jobs",
  lit: "job=security-agent",
};
/** Two rounds of polling at 1,000 nodes. */
const WINDOW = 40_000;

for (const count of [200, 1_000]) {
  test(`${count} nodes`, async ({ lab, page }) => {
    const nomad = await lab.nomad();
    await play(lab, nomad, await variedNodes(count));
    await fill(nomad, count);
    let requests = 0;
    const gate = ({ url = "" }: IncomingMessage) => ((requests += Number(url.startsWith("/v1/client/"))), true);
    const agent = new Agent({ keepAlive: true, maxSockets: 60 });
    const { url } = await lab.serve({ NOMAD_ADDR: await proxy(lab, nomad, { gate, agent }) });
    for (const [name, query] of Object.entries(VIEWS)) {
      await page.goto(`${url}/placement?${query}`);
      await expect(page.getByRole("application")).toHaveAccessibleName(/ [1-9][\d,]* nodes/, { timeout: 120_000 });
      await screenshots(page, `bench-${count}-${name}`);
    }

    await page.goto(`${url}/placement?metric=used_cpu`);
    await expect(page.getByText("No usable figure")).toBeVisible();
    await screenshots(page, `bench-${count}-unreachable`);
    const rate = async () => {
      const before = requests;
      await setTimeout(WINDOW);
      return (requests - before) / (WINDOW / 1_000);
    };
    const alone = await rate();
    const address = `${url.replace("http", "ws")}/api/v1/live?link=${encodeURIComponent("/placement?metric=used_memory")}`;
    const open = (address: string) =>
      Promise.all(
        Array.from({ length: 49 }, () => new Promise((done) => (new WebSocket(address).onmessage = () => done(true)))),
      );
    await page.evaluate(open, address);
    const crowd = await rate();
    console.table({
      [`${count} nodes`]: { "requests a second, 1 viewer": alone, "50 viewers": crowd, ratio: crowd / alone },
    });
  });
}
