// From a write in Nomad to the open page, against its arrival at a bare subscriber.

import { expect, test } from "../support/fixtures.ts";
import { screenshots } from "../support/pages.ts";
import { quantile, report } from "../support/figures.ts";
import { fill, play, variedNodes } from "../support/large.ts";

const CHANGES = 400;

test("a change reaches the overview, at 1,000 nodes and 20,000 allocations", async ({ lab, page }) => {
  const nomad = await lab.nomad();
  await play(lab, nomad, await variedNodes());
  await fill(nomad);

  // Far more often than usual, so that full lists fall within the measurement.
  await page.goto((await lab.serve(nomad.env, "--resync", "10s")).url);
  await expect(page.locator(".stats")).toContainText("1,000", { timeout: 120_000 });
  await screenshots(page, "bench-1000-nodes");
  let shown: (text: string) => void = () => undefined;
  await page.exposeFunction("shown", (text: string) => shown(text));
  await page
    .locator(".stats dd")
    .first()
    .evaluate((figure) => {
      const tell = () => (window as unknown as { shown: (text: string) => void }).shown(figure.textContent ?? "");
      new MutationObserver(tell).observe(figure, { subtree: true, characterData: true, childList: true });
    });

  const [{ ID }] = await nomad.nodes();
  const stream = await fetch(`${nomad.address}/v1/event/stream?topic=Node:${ID}&index=9223372036854775807`);
  const reader = (stream.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream()).getReader();
  lab.atEnd(() => reader.cancel());
  const heard = async (wanted: string) => {
    for (let text = ""; !text.includes(wanted);) text += (await reader.read()).value ?? wanted;
  };

  const [bare, ours]: number[][] = [[], []];
  for (let change = 0; change < CHANGES; change++) {
    const [Eligibility, began] = [change % 2 ? "eligible" : "ineligible", performance.now()];
    const drawn = new Promise<void>(
      (done) => (shown = (text) => text.includes("out of service") === (Eligibility === "ineligible") && done()),
    );
    await Promise.all([
      heard(`"SchedulingEligibility":"${Eligibility}"`).then(() => bare.push(performance.now() - began)),
      drawn.then(() => ours.push(performance.now() - began)),
      nomad.api(`node/${ID}/eligibility`, { Eligibility }),
    ]);
  }
  const at = (share: number): [number, number] => [quantile(bare, share), quantile(ours, share)];
  report(["bare subscriber", "page"], { median: at(0.5), p95: at(0.95), worst: at(1) });
});
