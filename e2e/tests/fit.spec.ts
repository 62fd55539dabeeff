// Where services would fit, each answer held to what a real Nomad then places.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Fit } from "../support/contract.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { policy, service } from "../support/nomad.ts";
import { headline, panel, screenshots } from "../support/pages.ts";

test("as many copies fit as the what-if says, and the next one is blocked for the reason given", async ({
  lab,
  page,
}) => {
  const nomad = await lab.nomad();
  await lab.join(
    nomad,
    "a",
    { name: "b", memory: 2900 },
    { name: "bare", drivers: {} },
    { name: "apart", pool: "gpu" },
  );
  const { url } = await lab.serve(nomad.env);
  await page.goto(`${url}/what-if`);
  await page.getByRole("link", { name: "Add work" }).click();
  await page.getByLabel("Memory (MB)").fill("plenty");
  await page.keyboard.press("Enter");
  await expect(headline(page)).toHaveText("“plenty” is not an amount of memory");
  await screenshots(page, "what-if-refused");
  await page.getByLabel("Memory (MB)").fill("1,000");
  await page.getByLabel("Driver").fill("raw_exec");
  await page.getByRole("button", { name: "Find room" }).click();
  await expect(page).toHaveURL(`${url}/what-if?memory=1%2C000&driver=raw_exec`);
  await expect(headline(page)).toHaveText("6 copies fit, on 2 nodes");
  await expect(panel(page, "Fits").getByRole("listitem")).toHaveText([/a\s*× 4/, /b\s*× 2/]);
  expect(await lab.run(["fit", "--memory", "1000", "--driver", "raw_exec"], nomad.env)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Fits on a (4) and b (2)."),
  });

  await nomad.register(service("shop:web", 7, 1000));
  await expect.poll(() => nomad.healthy("web")).toEqual(["a", "a", "a", "a", "b", "b"]);
  await expect(headline(page)).toHaveText("It fits nowhere");
  await page.getByRole("link", { name: "Coverage" }).click();
  await panel(page, "Blocked jobs").getByRole("link", { name: "shop/web" }).click();
  await expect(headline(page)).toHaveText("shop/web is blocked: 1 copy is not placed");
  await expect(page.locator(".lead")).toContainText("Closest: b is 100 MB short of memory");
  await expect(panel(page, "Filtered")).toContainText("bare has no raw_exec driver.");
  await screenshots(page, "job-blocked");
  const codes = await Promise.all(
    [["web"], ["none"], ["--cpu", "0"]].map(async (args) => (await lab.run(["fit", ...args], nomad.env)).code),
  );
  expect(codes).toEqual([1, 2, 2]);
});

test("dynamic and sticky host volumes, on real clients", async ({ lab }) => {
  const nomad = await lab.nomad(2, { ACL: "true" });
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
  const using = (path: string, request: object, memory = 64) =>
    service(path, 1, memory, {
      group: { Update: { MaxParallel: 0 }, Volumes: { data: { Type: "host", Source: "data", ...request } } },
    });

  const serve = async (...names: string[]) =>
    (await lab.serve({ ...nomad.env, NOMAD_TOKEN: await nomad.tokenWith(...names.map(policy)) })).url;
  const [sighted, blind] = [await serve("view", "host-volumes"), await serve("view")];
  const labels = (path: string, url = sighted) =>
    expect.poll(async () => {
      const { groups } = await getJson<Fit>(`${url}/api/v1/jobs/${path}`).catch(() => ({ groups: [] }));
      return Object.fromEntries(
        groups.flatMap(({ nodes }) => nodes.map(({ name, reasons }) => [name, reasons[0]?.label ?? "fits"])),
      );
    });
  const blocked = (job: string) =>
    expect.poll(() => nomad.api<unknown[]>(`evaluations?namespace=*&status=blocked&job=${job}`));

  await nomad.deploy(using("db", { ...ONLY_WRITER, Sticky: true }), 1);
  const [home] = await nomad.healthy("db");
  const away = home === "node-01" ? "node-02" : "node-01";
  await labels("default/db").toEqual({ [home]: "host volume data in use", [away]: "fits" });
  await labels("default/db", blind).toEqual({ [home]: "cannot be judged", [away]: "cannot be judged" });

  await nomad.register(using("reader", { ReadOnly: true }));
  await nomad.register(using("shop:stranger", ONLY_WRITER));
  for (const [path, label] of [
    ["default/reader", "in another mode"],
    ["shop/stranger", "in another namespace"],
  ]) {
    await labels(path).toEqual({ [home]: `host volume data ${label}`, [away]: `host volume data ${label}` });
    await blocked(path.split("/")[1]).toHaveLength(1);
  }

  // Its replacement may use only the volume that it has claimed.
  await nomad.setEligibility(home, "ineligible");
  await nomad.api(`allocation/${(await nomad.allocs("db"))[0].ID}/stop`, {});
  await blocked("db").toHaveLength(1);
  await labels("default/db").toEqual({ [home]: "ineligible", [away]: "host volume data claimed elsewhere" });
  await nomad.deploy(using("other", ONLY_WRITER), 1);
  expect([await nomad.healthy("other"), await nomad.healthy("db")]).toEqual([[away], []]);
});
