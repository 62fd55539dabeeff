// Two federated regions, with ACLs and mutual TLS.

import { expect, getJson, test, untilReady } from "../support/fixtures.ts";
import { policy, system } from "../support/nomad.ts";
import { enter, headline, notices, screenshots } from "../support/pages.ts";

test("a token opens only its own regions, and a region that is lost harms no other", async ({ lab, page, visitor }) => {
  const settings = { ACL: "true", TLS: "true" };
  const home = await lab.nomad(0, settings);
  const eu = await lab.nomad(0, { ...settings, REGION: "eu", JOIN: home.dir });
  await Promise.all([lab.join(home, "home-1"), lab.join(eu, "eu-1")]);
  await Promise.all([home.deploy(system("at-home", 64), 1), eu.deploy(system("in-europe", 64), 1)]);
  const [everywhere, local] = [
    await home.issue({ Global: true }, policy("view")),
    await home.tokenWith(policy("view")),
  ];
  const env = { ...home.env, NOMAD_TOKEN: everywhere };
  await expect.poll(async () => (await lab.run(["doctor"], { ...env, NOMAD_REGION: "eu" })).code).toBe(0);
  const { url } = await lab.serve(env, "--viewers", "token");
  const both = { ...env, NOMAD_ADDR: `${eu.address},${home.address}` };
  const straddling = await lab.serve(both);
  await untilReady(straddling.url);
  expect((await lab.run(["doctor"], both)).stdout).toContain("The addresses are of the regions eu and global.");
  expect((await lab.run(["doctor"], { ...env, NOMAD_TOKEN: local })).stdout).toContain(
    "eu: NOMAD_TOKEN is not good there",
  );

  await page.goto(`${url}/coverage`);
  await enter(page, everywhere);
  await page.getByLabel("Region").selectOption("eu");
  await expect(page).toHaveURL(`${url}/coverage?region=eu`);
  await expect(page.getByRole("link", { name: "in-europe" }).first()).toBeVisible();

  await visitor.goto(`${url}/coverage`);
  await enter(visitor, local);
  await visitor.getByLabel("Region").selectOption("eu");
  await expect(visitor.getByText("is not valid in this region")).toBeVisible();
  const asLocal = (path: string) => visitor.request.get(url + path);
  expect((await asLocal("/api/v1/coverage?region=eu")).status()).toBe(401);
  const muddled = await asLocal(
    `/api/v1/view?region=global&key=a&key=b&link=${encodeURIComponent("/coverage?region=eu")}`,
  );
  expect(await muddled.text()).not.toContain("in-europe");
  await visitor.getByLabel("Region").selectOption("global");
  await expect(visitor.getByRole("link", { name: "at-home" }).first()).toBeVisible();

  // Frozen, it holds every call that is sent its way.
  eu.signal("SIGSTOP");
  lab.atEnd(() => Promise.resolve(eu.signal("SIGCONT")));
  await home.deploy(system("meanwhile", 64), 1);
  await expect(visitor.getByRole("link", { name: "meanwhile" }).first()).toBeVisible();
  await expect(notices(page)).toContainText("Nomad cannot be read.");
  await expect(page.getByRole("link", { name: "in-europe" }).first()).toBeVisible();
  await expect(visitor.getByRole("status")).toHaveText("live");

  // Even where the lost one is the server's own.
  const second = await lab.serve({ ...env, NOMAD_REGION: "eu" }, "--viewers", "token");
  await visitor.goto(`${second.url}/coverage?region=global`);
  await enter(visitor, local);
  await expect(visitor.getByRole("link", { name: "at-home" }).first()).toBeVisible();
  await visitor.getByLabel("Region").selectOption("eu");
  await expect(headline(visitor)).toHaveText("Nomad cannot be asked about your token", { timeout: 60_000 });
  await screenshots(visitor, "region-lost");
  const { code, stdout } = await lab.run(["doctor"], env);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/WARNING +region +eu: /)]);

  // Failing over to an agent of another region does not put that region in the lost one's place.
  await straddling.child.printed(/failing over[^]*(failing over|no path to the region)/);
  expect(await getJson(`${straddling.url}/api/v1/coverage`)).toMatchObject({ region: "eu", complete: false });

  eu.signal("SIGCONT");
  await expect(page.getByRole("status")).toHaveText("live", { timeout: 90_000 });
});
