// Through each fault the page says what is wrong and shows nothing stale as fresh. Afterwards the same process
// mirrors Nomad again. The cluster changes during each, so a mirror that only carried on would differ.

import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, test, untilReady } from "../support/fixtures.ts";
import { expectMirrored } from "../support/mirror.ts";
import { on, service, system } from "../support/nomad.ts";
import { headline, notices, screenshots } from "../support/pages.ts";
import { isStream, proxy } from "../support/proxy.ts";
import { NEVER, Rig, isAllocationList } from "../support/rig.ts";
import { Viewer } from "../support/viewer.ts";

const MIB = 2 ** 20;

test("the mirror outlives its servers, and its token", async ({ lab, page, visitor }) => {
  const rig = await Rig.start(lab, page);
  const { nomad } = rig;
  rig.favourite = await nomad.leader();
  await rig.serve();

  // Where a fault would pass in a moment, the next list is held back, so that the page can be read.
  await rig.survives("the leader is killed", async () => {
    await rig.partNodes();
    rig.hold(isAllocationList);
    await nomad.cluster("kill-server", `${rig.favourite}`);
    await rig.expectStale(/event stream|No cluster leader|Nomad answered 500|gave no answer/);
    await rig.change();
    rig.mend();
    await expect(notices(page), "two servers are enough").toBeEmpty();
    await nomad.cluster("start-server");
  });

  await rig.survives("the quorum is lost", async () => {
    // The balancer took the stream to the first of the others. That one is left, so the stream stays open.
    const [, last] = [1, 2, 3].filter((number) => number !== rig.favourite);
    await nomad.cluster("kill-server", `${rig.favourite}`, `${last}`);
    await rig.expectStale(/No cluster leader/);
    rig.hold(isAllocationList);
    await nomad.cluster("start-server");
    await rig.change();
  });

  await rig.survives("all servers restart, and another Plimsoll starts before them", async () => {
    await nomad.cluster("stop-server");
    await rig.expectStale(/Nomad answered 503: no server is available/);
    await screenshots(page, "nomad-away");

    const early = await lab.serve({ NOMAD_ADDR: nomad.address, NOMAD_TOKEN_FILE: rig.tokenFile }, "--resync", NEVER);
    const status = async (path: string) => (await fetch(`${early.url}/${path}`)).status;
    await visitor.goto(early.url);
    await expect(headline(visitor)).toHaveText("There is no picture of the cluster yet");
    await expect(notices(visitor)).toContainText(/Cannot connect to Nomad at .*check NOMAD_ADDR/);
    await expect(visitor.locator(".mark.good")).toHaveCount(0);
    expect([await status("healthz"), await status("readyz")]).toEqual([200, 503]);
    await screenshots(visitor, "no-picture");

    rig.hold(isAllocationList);
    await nomad.cluster("start-server");
    await rig.change();
    rig.mend();
    await rig.joinNodes();
    await expect(visitor.locator(".mark.good").first()).toBeVisible();
    expect(await status("readyz")).toBe(200);
    await rig.expectMirrored(early);
    await visitor.close();
    await early.child.stop();
  });

  await rig.survives("a snapshot is restored, so that indexes go backwards", async () => {
    const file = join(lab.dir, "nomad.snap");
    await nomad.command("operator", "snapshot", "save", file);
    await rig.change();
    await nomad.deploy(system("agent", 128), 2);
    await rig.expectMirrored();
    rig.hold(isAllocationList);
    await nomad.command("operator", "snapshot", "restore", file);
    // Which of the two depends on whether a write has followed.
    await rig.expectStale(/gone back to an earlier state|event stream/);
    rig.mend();
    await rig.expectWell();
    await rig.change();
  });

  await rig.survives("the token expires, and its file is renewed", async () => {
    await rig.issueToken("5s");
    await rig.expectStale(/Nomad denied permission; check that NOMAD_TOKEN(_FILE)? is valid/);
    await rig.change();
    await rig.issueToken();
  });
});

test("the mirror outlives a broken stream and bad replies", async ({ lab, page }) => {
  const rig = await Rig.start(lab, page);
  await rig.serve();
  const hang = () => rig.streams.forEach((stream) => (stream.isHung = true));
  const cut = () => rig.streams.forEach((stream) => stream.cut());

  for (const [name, end] of [
    ["is cut", "cut"],
    ["overruns", "overrun"],
  ] as const) {
    await rig.survives(`the stream ${name}, and events are lost`, async () => {
      rig.hold(isAllocationList);
      hang();
      const lossy = [...rig.streams];
      await rig.change();
      lossy.forEach((stream) => stream[end]());
      await rig.expectStale(/event stream/);
    });
  }

  await rig.survives("the stream hangs in silence", async () => {
    rig.hold(isAllocationList);
    hang();
    await rig.change();
    await rig.expectStale(/event stream/);
    await screenshots(page, "stream-silent");
  });

  await rig.survives("replies are slow", async () => {
    rig.faults.gate = () => delay(500, true);
    hang();
    await rig.change();
    cut();
    await rig.expectWell();
  });

  await rig.survives("replies are too slow", async () => {
    rig.hold(() => true);
    await rig.expectStale(/timed out/);
    await rig.change();
  });

  await rig.survives("a list is truncated", async () => {
    rig.faults.rewrite = (body, path) => (isAllocationList(path) ? body.slice(0, body.length / 2) : body);
    cut();
    await rig.expectStale(/Nomad's answer could not be read/);
    await rig.change();
  });

  await rig.survives("the connection breaks in the middle of a list", async () => {
    rig.faults.sever = ({ url }) => isAllocationList(url);
    cut();
    await rig.expectStale(/gave no answer \((?!the event stream)/);
    await rig.change();
  });

  const html = "<!DOCTYPE html>\n<html><body><h1>Please sign in</h1></body></html>";
  for (const [status, body, cause] of [
    [429, "Your IP is issuing too many concurrent connections", /Nomad answered 429: Your IP/],
    [500, "rpc error: out of order", /Nomad answered 500: rpc error: out of order/],
    [502, html, /Nomad answered 502\./],
    [200, html, /does not look like Nomad/],
  ] as const) {
    await rig.survives(`replies are ${status}${body === html ? ", with a proxy's HTML" : ""}`, async () => {
      rig.faults.answer = () => [status, body];
      // Or it would be seconds until the next request.
      cut();
      await rig.expectStale(cause);
      await rig.change();
    });
  }
});

test("the mirror makes up for what the stream leaves out, and waits for no viewer", async ({ lab, page }) => {
  const rig = await Rig.start(lab, page);
  const { nomad } = rig;
  await rig.serve();

  await rig.survives("a namespace is added, of which an open stream hears nothing", async () => {
    await nomad.deploy(service("later:web", 2, 16), 2);
  });

  await rig.survives("a job is purged, whose event says that it runs", async () => {
    await nomad.api("job/web?namespace=later&purge=true", undefined, "DELETE");
  });

  await rig.survives("viewers stop reading", async () => {
    // This page repeats the constraint, so a long one soon fills a socket's buffers.
    const update = (round: number) => nomad.update(system("bulky", 16, on(`round-${round}-`.padEnd(MIB / 8, "x"))));
    const open = () => Viewer.open(lab, rig.plimsoll, "/coverage/default/bulky");
    await page.goto(`${rig.plimsoll.url}/scheduler`);
    const [reader, ...stalled] = await Promise.all(Array.from({ length: 21 }, open));
    stalled.forEach(({ socket }) => socket.pause());
    const before = rig.plimsoll.child.memory;
    for (let round = 1; reader.bytes < 12 * MIB; round++) {
      let isShown = false;
      reader.listener = (message) => (isShown ||= message.includes(`round-${round}-`));
      await update(round);
      // Less than the 30 s for which the server waits on a viewer.
      await expect.poll(() => isShown, { message: `round ${round} reaches the reader`, timeout: 20_000 }).toBe(true);
    }
    expect(rig.plimsoll.child.memory - before, "MiB; queues would take about 200").toBeLessThan(80);

    // One that reads again has missed revisions, so it gets a whole view, unless it has been dropped by now.
    const [late] = stalled;
    late.socket.resume();
    await expect.poll(() => late.revision === reader.revision || !late.isConnected).toBe(true);
    expect(late.patches).toBeLessThan(reader.patches);
    expect([late.gaps, reader.gaps, reader.isConnected]).toEqual([0, 0, true]);
    await nomad.api("job/bulky?purge=true", undefined, "DELETE");
    await rig.expectMirrored();
    await page.goto(rig.plimsoll.url);
  });

  await rig.survives("allocations are collected", async () => {
    await nomad.deploy(service("shrinks", 3, 16), 3);
    await nomad.deploy(service("shrinks", 1, 16), 1);
    await rig.expectMirrored();
    await expect.poll(() => nomad.collectGarbage().then(() => nomad.allocs("shrinks"))).toHaveLength(1);
  });

  await rig.survives("a node is purged", async () => {
    const leaving = await lab.join(nomad, "goes");
    await page.goto(`${rig.plimsoll.url}/nodes/goes`);
    await expect(headline(page)).toHaveText("goes lacks no system job");
    await leaving.stop();
    await nomad.purgeNode("goes");
    await expect(headline(page)).toHaveText("goes has left the cluster");
    await page.goto(rig.plimsoll.url);
  });

  await rig.survives("the stream is denied", async () => {
    // Nomad itself refuses it, in the way of its release.
    rig.faults.gate = (request) => {
      if (isStream(request)) delete request.headers["x-nomad-token"];
      return true;
    };
    rig.streams.forEach((stream) => stream.cut());
    await expect(notices(page)).toContainText(/Polling Nomad\..*NOMAD_TOKEN may not read/);
    await rig.change();
    await rig.expectMirrored();
  });
});

test("a plan without allocations is not taken for a write that the stream left out", async ({ lab }) => {
  const [nomad, urls] = [await lab.nomad(), [] as string[]];
  const address = await proxy(lab, nomad, { gate: ({ url = "" }) => urls.push(url) > 0 });
  const { url } = await lab.serve({ NOMAD_ADDR: address }, "--resync", NEVER);
  await untilReady(url);
  const index = async () => (await fetch(`${nomad.address}/v1/allocations`)).headers.get("X-Nomad-Index");
  const before = await index();

  // With no node, its plan holds only a deployment.
  await nomad.register(service("homeless", 1, 16));
  await expect.poll(index).not.toBe(before);
  urls.length = 0;
  const audits = () => urls.filter((url) => /^\/v1\/deployments\?.*prefix=/.test(url)).length;
  await expect.poll(audits, { timeout: 60_000 }).toBeGreaterThanOrEqual(3);
  expect(urls.filter(isAllocationList)).toEqual([]);
});

test("a job version is asked for again if the event came before Nomad had the allocation", async ({ lab }) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "one");
  let questions = 0;
  const isQuestion = (url = "") => /^\/v1\/allocations\?.*prefix=.*task_states=false/.test(url);
  const address = await proxy(lab, nomad, {
    answer: ({ url }) => (isQuestion(url) && ++questions === 1 ? [200, []] : undefined),
  });
  const server = await lab.serve({ NOMAD_ADDR: address }, "--resync", NEVER);
  await untilReady(server.url);

  // Its client never reports on it, so it has only one event.
  await nomad.register(service("shop", 1, 16, { job: { Meta: { "lab.tasks": "stall" } } }));
  await expect.poll(() => questions).toBe(2);
  await expectMirrored(lab, server, nomad);
});
