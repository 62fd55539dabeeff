// Buttons that send, and dialogs: where they are, when they are disabled, and which answer they show.

import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import type { Locator, Page, Route } from "@playwright/test";
import { expect, test } from "../support/fixtures.ts";
import { service, system } from "../support/nomad.ts";
import { audit, headline, panel, screenshots, signIn } from "../support/pages.ts";
import { ROOT } from "../support/process.ts";
import { proxy } from "../support/proxy.ts";
import { stacked } from "../support/runs.ts";

const LAPTOP = { width: 1366, height: 650 };
const PHONE = { width: 375, height: 667 };

const button = (page: Page, name: string | RegExp): Locator => page.getByRole("button", { name, exact: true });

/** Holds the next such request back. `release` lets it through, or refuses it with that error. */
async function hold(page: Page, url: RegExp): Promise<{ release: (error?: string) => Promise<void> }> {
  const [decision, answer] = [new EventEmitter(), new EventEmitter()];
  const decided = once(decision, "made") as Promise<[string | undefined]>;
  const handle = async (route: Route) => {
    const [error] = await decided;
    await (error ? route.fulfill({ status: 409, json: { error } }) : route.continue());
    await (await route.request().response())?.finished();
    answer.emit("given");
  };
  await page.route(url, handle, { times: 1 });
  const release = async (error?: string) => {
    decision.emit("made", error);
    await once(answer, "given");
  };
  return { release };
}

/** Whole, and not covered by anything. */
async function expectInView(locator: Locator): Promise<void> {
  await expect(locator).toBeInViewport({ ratio: 0.99 });
  const isOnTop = (element: Element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  };
  expect(await locator.evaluate(isOnTop)).toBe(true);
}

const screenshot = (page: Page, name: string) =>
  page.screenshot({ path: join(ROOT, "e2e/screenshots", `${name}.png`) });

test("a run's buttons keep their places, are disabled while they send, and drop an old error", async ({
  lab,
  page,
  log,
}) => {
  log.allow(/409/);
  const { url } = await lab.serve({}, "--demo");
  const query = "goal=stacking&max_moves=5&max_fence=60&exact=true";
  await page.goto(`${url}/rebalance?${query}`);
  await signIn(page);
  await button(page, "Carry it out…").click();
  await button(page, "Move 5 allocations").click();
  const buttons = ["Pause", "Next move", "Resume", "Stop the run"].map((name) => button(page, name));
  const [pause, next, resume, stop] = buttons;
  const places = () => Promise.all(buttons.map((each) => each.boundingBox()));
  await expect(panel(page, "Log")).toContainText("The fence is down.");
  await pause.click();
  await expect(page.locator(".lead")).toContainText(/Paused.*Left alone/);
  const before = await places();

  const refused = await hold(page, /\/step$/);
  await next.click();
  for (const each of buttons) await expect(each).toBeDisabled();
  await refused.release("the run is not paused, so it cannot step");
  await expect(page.getByRole("alert")).toContainText("cannot step");
  expect(await places()).toEqual(before);
  await audit(page, "run-order-refused");

  // Somebody else steps.
  await page.request.post(`${url}/api/v1/runs/${page.url().split("/").at(-1)}/step`, {
    data: {},
    headers: { Origin: url },
  });
  await expect(resume).toBeDisabled();
  expect(await places()).toEqual(before);
  await expect(headline(page)).toHaveText("Paused before the next move");
  await expect(page.getByRole("alert")).toHaveCount(0);
  expect(await places()).toEqual(before);

  await next.dblclick();
  await expect(panel(page, "Log").getByText("The fence is down.")).toHaveCount(3);
  await stop.click();
  await expect(page.locator(".lead")).toContainText(/was stopped.*3 of 5 moves finished.*has become healthy/);
  await screenshots(page, "run-healthy-since");
  await expect(page.getByRole("link", { name: "Plan again" })).toHaveAttribute("href", `/rebalance?${query}`);
});

test("the confirmation keeps its consent field and its error in view, and counts what the pre-flight does", async ({
  lab,
  page,
  log,
}) => {
  log.allow(/409/);
  const nomad = await lab.nomad(0, { PREEMPT: "false" });
  await stacked(lab, nomad, service("api", 2, 10), service("web", 2, 10), service("ledger", 1, 4000));
  await lab.join(nomad, { name: "large", memory: 9000 });
  await nomad.deploy(system("agent", 256), 3);
  await page.goto(`${(await lab.serve(nomad.env)).url}/rebalance?allow=ledger.main[0]`);
  await signIn(page);
  const dialog = page.getByRole("dialog", { name: "Confirm the plan" });
  const [consent, confirm] = [page.getByLabel("To accept that, type ledger"), button(page, /^Move \d/)];

  for (const [name, size] of Object.entries({ laptop: LAPTOP, phone: PHONE })) {
    await page.setViewportSize(size);
    await button(page, "Carry it out…").click();
    await expect(panel(page, "Pre-flight")).toContainText("It stops 3 allocations");
    await expectInView(consent);
    await expect(consent).toHaveValue("");
    await expect(confirm).toBeDisabled();
    await consent.fill("ledger");

    const start = await hold(page, /\/api\/v1\/runs\?/);
    await confirm.click();
    for (const control of [confirm, button(page, "Cancel"), consent]) await expect(control).toBeDisabled();
    await screenshot(page, `confirm-sending-${name}`);
    await start.release("the run 20261225-094833-b067, started by an operator, holds the lock; wait for it to end");
    for (const part of [dialog.getByRole("alert"), consent, confirm]) await expectInView(part);
    await screenshot(page, `confirm-refused-${name}`);
    await button(page, "Cancel").click();
  }

  await button(page, "Carry it out…").click();
  await expect(confirm).toHaveText("Move 3 allocations");
  for (const [job, left] of [
    ["api", "2 allocations"],
    ["web", "1 allocation"],
  ]) {
    await nomad.api(`job/${job}`, undefined, "DELETE");
    await expect(panel(page, "Pre-flight")).toContainText(`It stops ${left}`);
    await expect(confirm).toHaveText(`Move ${left}`);
  }
  await expect(dialog.getByText("stale, will be skipped")).toHaveCount(2);
  await audit(page, "confirm-stale");
});

test("an evaluation shows the newest preview, and a failure even after its dialog was closed", async ({
  lab,
  page,
  log,
}) => {
  log.allow(/409/);
  const nomad = await lab.nomad(0, { PREEMPT: "false" });
  await lab.join(nomad, "a");
  await nomad.deploy(service("leaving", 1, 4000), 1);
  await nomad.register(system("agent", 256));
  await expect.poll(() => nomad.api<unknown[]>("evaluations?status=blocked")).toHaveLength(1);
  await page.setViewportSize(LAPTOP);
  // A purge frees the memory, and wakes no evaluation.
  await nomad.api("job/leaving?purge=true", undefined, "DELETE");
  // The job is made to look an hour old, and so past its grace.
  const rewrite = (body: string) =>
    body
      .replace(/"SubmitTime":\d+/g, `"SubmitTime":${Date.now() - 3.6e6}000000`)
      .replace(/"Timestamp":"\d{4}/g, '"Timestamp":"2020');
  await page.goto(`${(await lab.serve({ NOMAD_ADDR: await proxy(lab, nomad, { rewrite }) })).url}/coverage`);
  await signIn(page);
  const [open, dialog] = [button(page, "Evaluate all again…"), page.getByRole("dialog", { name: "Evaluate again" })];

  const slow = await hold(page, /\/evaluation$/);
  await open.click();
  await page.keyboard.press("Escape");
  await open.click();
  await expect(dialog).toContainText("It starts a copy on a.");
  await slow.release("this answer is out of date");

  const write = await hold(page, /\/evaluation$/);
  await button(page, "Evaluate 1 job").click();
  await expect(button(page, "Evaluate 1 job")).toBeDisabled();
  await screenshot(page, "evaluate-sending-laptop");
  await page.keyboard.press("Escape");
  await expect(open).toBeDisabled();
  await write.release("Nomad denied permission");
  await expect(dialog.getByRole("alert")).toHaveText("Nomad denied permission.");
  await screenshots(page, "evaluate-refused");
});
