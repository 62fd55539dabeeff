// Tests the placement check for services, and compares each result with what a real Nomad then places.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Fit } from "../support/api-types.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { readPolicy, service } from "../support/nomad.ts";
import { headline, panel, saveScreenshots } from "../support/pages.ts";

test("as many allocations fit as the what-if says, and the next one is blocked for the given reason", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(
    nomad,
    "a",
    { name: "b", memory: 2900 },
    { name: "bare", drivers: {} },
    { name: "apart", pool: "gpu" },
  );
  const { url } = await lab.serve(nomad.env);
  await page.goto(`${url}/what-if`);
  await page.getByRole("link", { name: "Add a job" }).click();
  await page.getByLabel("Memory (MB)").fill("plenty");
  await page.keyboard.press("Enter");
  await expect(headline(page)).toHaveText("“plenty” is not an amount of memory");
  await saveScreenshots(page, "what-if-refused");
  await page.getByLabel("Memory (MB)").fill("1,000");
  await page.getByLabel("Driver").fill("raw_exec");
  await page.getByRole("button", { name: "Find nodes" }).click();
  await expect(page).toHaveURL(`${url}/what-if?memory=1%2C000&driver=raw_exec`);
  await expect(headline(page)).toHaveText("6 allocations fit, on 2 nodes");
  await expect(panel(page, "Fits").getByRole("listitem")).toHaveText([/a\s*× 4/, /b\s*× 2/]);
  expect(await lab.run(["fit", "--memory", "1000", "--driver", "raw_exec"], nomad.env)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Fits on a (4) and b (2)."),
  });

  await nomad.register(service("shop:web", 7, 1000));
  await expect.poll(() => nomad.healthyNodes("web")).toEqual(["a", "a", "a", "a", "b", "b"]);
  await expect(headline(page)).toHaveText("The allocation fits on no node");
  await page.getByRole("link", { name: "Coverage" }).click();
  await panel(page, "Blocked jobs").getByRole("link", { name: "shop/web" }).click();
  await expect(headline(page)).toHaveText("shop/web is blocked: 1 allocation is not placed");
  await expect(page.locator(".lead")).toContainText("Closest: b is 100 MB short of memory");
  await expect(panel(page, "Filtered")).toContainText("bare has no raw_exec driver.");
  await saveScreenshots(page, "job-blocked");
  const codes = await Promise.all(
    [["web"], ["none"], ["--cpu", "0"]].map(async (args) => (await lab.run(["fit", ...args], nomad.env)).code),
  );
  expect(codes).toEqual([1, 2, 2]);
});

test("the placement check handles dynamic and sticky host volumes, on real clients", async ({ lab }) => {
  const nomad = await lab.startNomad(2, { ACL: "true" });
  const ONLY_WRITER = { AccessMode: "single-node-single-writer", AttachmentMode: "file-system" };
  for (const { ID: NodeID, Name } of await nomad.nodes()) {
    const HostPath = join(lab.dir, Name);
    mkdirSync(HostPath);
    await nomad.api("volume/host/register", {
      Volume: { Name: "data", NodeID, HostPath, RequestedCapabilities: [ONLY_WRITER] },
    });
  }
  const states = async () => (await nomad.api<{ State: string }[]>("volumes?type=host")).map(({ State }) => State);
  await expect.poll(states).toEqual(["ready", "ready"]);
  const serviceWithVolume = (path: string, request: object, memory = 64) =>
    service(path, 1, memory, {
      group: { Update: { MaxParallel: 0 }, Volumes: { data: { Type: "host", Source: "data", ...request } } },
    });

  const serve = async (...names: string[]) =>
    (await lab.serve({ ...nomad.env, NOMAD_TOKEN: await nomad.createToken(...names.map(readPolicy)) })).url;
  const withVolumeAccess = await serve("view", "host-volumes");
  const withoutVolumeAccess = await serve("view");
  const labels = (path: string, url = withVolumeAccess) =>
    expect.poll(async () => {
      const { groups } = await getJson<Fit>(`${url}/api/v1/jobs/${path}`).catch(() => ({ groups: [] }));
      return Object.fromEntries(
        groups.flatMap(({ nodes }) => nodes.map(({ name, reasons }) => [name, reasons[0]?.label ?? "fits"])),
      );
    });
  const blocked = (job: string) =>
    expect.poll(() => nomad.api<unknown[]>(`evaluations?namespace=*&status=blocked&job=${job}`));

  await nomad.deploy(serviceWithVolume("db", { ...ONLY_WRITER, Sticky: true }), 1);
  const [firstNode] = await nomad.healthyNodes("db");
  const otherNode = firstNode === "node-01" ? "node-02" : "node-01";
  await labels("default/db").toEqual({ [firstNode]: "host volume data in use", [otherNode]: "fits" });
  await labels("default/db", withoutVolumeAccess).toEqual({
    [firstNode]: "cannot be checked",
    [otherNode]: "cannot be checked",
  });

  await nomad.register(serviceWithVolume("reader", { ReadOnly: true }));
  await nomad.register(serviceWithVolume("shop:stranger", ONLY_WRITER));
  for (const [path, label] of [
    ["default/reader", "in another mode"],
    ["shop/stranger", "in another namespace"],
  ]) {
    await labels(path).toEqual({ [firstNode]: `host volume data ${label}`, [otherNode]: `host volume data ${label}` });
    await blocked(path.split("/")[1]).toHaveLength(1);
  }

  // The replacement may only use the volume that the first allocation claimed.
  await nomad.setEligibility(firstNode, "ineligible");
  await nomad.api(`allocation/${(await nomad.allocs("db"))[0].ID}/stop`, {});
  await blocked("db").toHaveLength(1);
  await labels("default/db").toEqual({ [firstNode]: "ineligible", [otherNode]: "host volume data claimed elsewhere" });
  await nomad.deploy(serviceWithVolume("other", ONLY_WRITER), 1);
  expect(await nomad.healthyNodes("other")).toEqual([otherNode]);
  expect(await nomad.healthyNodes("db")).toEqual([]);
});
