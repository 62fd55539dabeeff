// Injects faults between Plimsoll and Nomad. During each fault the page must name the cause and mark its data as stale.
// Afterwards the same process must mirror Nomad again. The cluster changes during each fault, so a mirror that missed
// events would differ.

import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { stallViewers } from "../scenarios/stalled-viewers.ts";
import { FaultHarness, NO_RESYNC, isAllocationList } from "../support/fault-harness.ts";
import { expect, test, waitUntilReady } from "../support/fixtures.ts";
import { expectMirrored } from "../support/mirror.ts";
import { service, systemJob } from "../support/nomad.ts";
import { headline, notices, saveScreenshots } from "../support/pages.ts";
import { isStream, startProxy } from "../support/proxy.ts";

test("the mirror recovers from server failures and an expired token", async ({ lab, page, otherUser }) => {
  const harness = await FaultHarness.start(lab, page);
  const { nomad } = harness;
  harness.preferredServer = await nomad.leader();
  await harness.serve();

  // Some faults pass in a moment. Holding back the next resync keeps the page stale for long enough to check it.
  await harness.recoversFrom("the leader is killed", async () => {
    await harness.stopNodes();
    harness.holdRequests(isAllocationList);
    await nomad.cluster("kill-server", `${harness.preferredServer}`);
    await harness.expectStale(/event stream|No cluster leader|Nomad answered 500|gave no answer/);
    await harness.changeCluster();
    harness.clearFaults();
    await expect(notices(page), "two servers are enough").toBeEmpty();
    await nomad.cluster("start-server");
  });

  await harness.recoversFrom("the quorum is lost", async () => {
    // The stream now goes to the first of the other two servers. That one stays up, so the stream stays open.
    const [, last] = [1, 2, 3].filter((number) => number !== harness.preferredServer);
    await nomad.cluster("kill-server", `${harness.preferredServer}`, `${last}`);
    await harness.expectStale(/No cluster leader/);
    harness.holdRequests(isAllocationList);
    await nomad.cluster("start-server");
    await harness.changeCluster();
  });

  await harness.recoversFrom("all servers restart, and another Plimsoll starts before them", async () => {
    await nomad.cluster("stop-server");
    await harness.expectStale(/Nomad answered 503: no server is available/);
    await saveScreenshots(page, "nomad-unreachable");

    const early = await lab.serve(
      { NOMAD_ADDR: nomad.address, NOMAD_TOKEN_FILE: harness.tokenFile },
      "--resync",
      NO_RESYNC,
    );
    const status = async (path: string) => (await fetch(`${early.url}/${path}`)).status;
    await otherUser.goto(early.url);
    await expect(headline(otherUser)).toHaveText("There is no cluster data yet");
    await expect(notices(otherUser)).toContainText(/Cannot connect to Nomad at .*check NOMAD_ADDR/);
    await expect(otherUser.locator(".mark.good")).toHaveCount(0);
    expect(await status("healthz")).toBe(200);
    expect(await status("readyz")).toBe(503);
    await saveScreenshots(otherUser, "no-data");

    harness.holdRequests(isAllocationList);
    await nomad.cluster("start-server");
    await harness.changeCluster();
    harness.clearFaults();
    await harness.startNodes();
    await expect(otherUser.locator(".mark.good").first()).toBeVisible();
    expect(await status("readyz")).toBe(200);
    await harness.expectMirrored(early);
    await otherUser.close();
    await early.child.stop();
  });

  await harness.recoversFrom("a snapshot is restored, so that indexes go backwards", async () => {
    const file = join(lab.dir, "nomad.snap");
    await nomad.runCli("operator", "snapshot", "save", file);
    await harness.changeCluster();
    await nomad.deploy(systemJob("agent", 128), 2);
    await harness.expectMirrored();
    harness.holdRequests(isAllocationList);
    await nomad.runCli("operator", "snapshot", "restore", file);
    // The cause that is shown depends on whether Nomad has had a write since the restore.
    await harness.expectStale(/gone back to an earlier state|event stream/);
    harness.clearFaults();
    await harness.expectHealthy();
    await harness.changeCluster();
  });

  await harness.recoversFrom("the token expires, and its file is renewed", async () => {
    await harness.renewToken("5s");
    await harness.expectStale(/Nomad denied permission; check that NOMAD_TOKEN(_FILE)? is valid/);
    await harness.changeCluster();
    await harness.renewToken();
  });
});

test("the mirror recovers from a broken stream and bad responses", async ({ lab, page }) => {
  const harness = await FaultHarness.start(lab, page);
  await harness.serve();
  const hang = () => harness.streams.forEach((stream) => (stream.isHung = true));
  const cut = () => harness.streams.forEach((stream) => stream.cut());

  for (const [name, end] of [
    ["is cut", "cut"],
    ["overruns", "overrun"],
  ] as const) {
    await harness.recoversFrom(`the stream ${name}, and events are lost`, async () => {
      harness.holdRequests(isAllocationList);
      hang();
      const lossy = [...harness.streams];
      await harness.changeCluster();
      lossy.forEach((stream) => stream[end]());
      await harness.expectStale(/event stream/);
    });
  }

  await harness.recoversFrom("the stream hangs without closing", async () => {
    harness.holdRequests(isAllocationList);
    hang();
    await harness.changeCluster();
    await harness.expectStale(/event stream/);
    await saveScreenshots(page, "stream-silent");
  });

  await harness.recoversFrom("replies are slow", async () => {
    harness.faults.beforeRequest = () => delay(500, true);
    hang();
    await harness.changeCluster();
    cut();
    await harness.expectHealthy();
  });

  await harness.recoversFrom("replies are too slow", async () => {
    harness.holdRequests(() => true);
    await harness.expectStale(/timed out/);
    await harness.changeCluster();
  });

  await harness.recoversFrom("a list is truncated", async () => {
    harness.faults.rewrite = (body, path) => (isAllocationList(path) ? body.slice(0, body.length / 2) : body);
    cut();
    await harness.expectStale(/Nomad's answer could not be read/);
    await harness.changeCluster();
  });

  await harness.recoversFrom("the connection breaks in the middle of a list", async () => {
    harness.faults.truncate = ({ url }) => isAllocationList(url);
    cut();
    await harness.expectStale(/gave no answer \((?!the event stream)/);
    await harness.changeCluster();
  });

  const html = "<!DOCTYPE html>\n<html><body><h1>Please sign in</h1></body></html>";
  for (const [status, body, cause] of [
    [429, "Your IP is issuing too many concurrent connections", /Nomad answered 429: Your IP/],
    [500, "rpc error: out of order", /Nomad answered 500: rpc error: out of order/],
    [502, html, /Nomad answered 502\./],
    [200, html, /does not look like Nomad/],
  ] as const) {
    await harness.recoversFrom(`replies are ${status}${body === html ? ", with a proxy's HTML" : ""}`, async () => {
      harness.faults.respond = () => [status, body];
      // Cut the stream, or the next request would not come for several seconds.
      cut();
      await harness.expectStale(cause);
      await harness.changeCluster();
    });
  }
});

test("the mirror picks up changes that the event stream omits", async ({ lab, page }) => {
  const harness = await FaultHarness.start(lab, page);
  const { nomad } = harness;
  await harness.serve();

  await harness.recoversFrom("a namespace is added, and an open stream sends no event for it", async () => {
    await nomad.deploy(service("later:web", 2, 16), 2);
  });

  await harness.recoversFrom("a job is purged, and its event still says that it is running", async () => {
    await nomad.api("job/web?namespace=later&purge=true", undefined, "DELETE");
  });

  await harness.recoversFrom("allocations are garbage-collected", async () => {
    await nomad.deploy(service("shrinks", 3, 16), 3);
    await nomad.deploy(service("shrinks", 1, 16), 1);
    await harness.expectMirrored();
    await expect.poll(() => nomad.collectGarbage().then(() => nomad.allocs("shrinks"))).toHaveLength(1);
  });

  await harness.recoversFrom("a node is purged", async () => {
    const leaving = await lab.addNodes(nomad, "goes");
    await page.goto(`${harness.plimsoll.url}/nodes/goes`);
    await expect(headline(page)).toHaveText("goes · ready · 1 of 1 system job");
    await leaving.stop();
    await nomad.purgeNode("goes");
    await expect(headline(page)).toHaveText("goes has left the cluster");
    await page.goto(harness.plimsoll.url);
  });

  await harness.recoversFrom("the stream is denied", async () => {
    // Remove the token, so that Nomad itself refuses the stream in the way that this release does.
    harness.faults.beforeRequest = (request) => {
      if (isStream(request)) delete request.headers["x-nomad-token"];
      return true;
    };
    harness.streams.forEach((stream) => stream.cut());
    await expect(notices(page)).toContainText(/Polling Nomad\..*NOMAD_TOKEN may not read/);
    await harness.changeCluster();
    await harness.expectMirrored();
  });
});

test("a viewer that stops reading delays no other, has nothing queued, and later gets a full view", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "one", "two");
  const server = await lab.serve(nomad.env, "--resync", NO_RESYNC);
  const { reader, resumed } = await stallViewers(lab, nomad, server, 2);

  expect(resumed.fullViews, "the first view, and one after the stall").toBeGreaterThanOrEqual(2);
  expect(resumed.patches + resumed.fullViews, "revisions were skipped").toBeLessThan(reader.patches + reader.fullViews);
  expect(resumed.missedPatches).toBe(0);
  expect(reader.missedPatches).toBe(0);
  expect(reader.isConnected).toBe(true);
  await expectMirrored(lab, server, nomad);
});

test("a Nomad plan without allocations is not mistaken for a missed event", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const urls: string[] = [];
  const beforeRequest = ({ url = "" }) => {
    urls.push(url);
    return true;
  };
  const address = await startProxy(lab, nomad, { beforeRequest });
  const { url } = await lab.serve({ NOMAD_ADDR: address }, "--resync", NO_RESYNC);
  await waitUntilReady(url);
  const index = async () => (await fetch(`${nomad.address}/v1/allocations`)).headers.get("X-Nomad-Index");
  const before = await index();

  // There are no nodes, so Nomad's plan for this job contains only a deployment.
  await nomad.register(service("unplaced", 1, 16));
  await expect.poll(index).not.toBe(before);
  urls.length = 0;
  const missedEventChecks = () => urls.filter((url) => /^\/v1\/deployments\?.*prefix=/.test(url)).length;
  await expect.poll(missedEventChecks, { timeout: 60_000 }).toBeGreaterThanOrEqual(3);
  expect(urls.filter(isAllocationList)).toEqual([]);
});

test("a job version is requested again if its event arrived before Nomad could list the allocation", async ({
  lab,
}) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "one");
  let lookups = 0;
  const isAllocLookup = (url = "") => /^\/v1\/allocations\?.*prefix=.*task_states=false/.test(url);
  const address = await startProxy(lab, nomad, {
    respond: ({ url }) => (isAllocLookup(url) && ++lookups === 1 ? [200, []] : undefined),
  });
  const server = await lab.serve({ NOMAD_ADDR: address }, "--resync", NO_RESYNC);
  await waitUntilReady(server.url);

  // The client never reports on this allocation, so it has only one event.
  await nomad.register(service("shop", 1, 16, { job: { Meta: { "lab.tasks": "stall" } } }));
  await expect.poll(() => lookups).toBe(2);
  await expectMirrored(lab, server, nomad);
});
