// Tests two federated regions, with ACLs and mutual TLS.

import { expect, getJson, test, waitUntilReady } from "../support/fixtures.ts";
import { readPolicy, systemJob } from "../support/nomad.ts";
import { completeSignIn, headline, notices, saveScreenshots } from "../support/pages.ts";

test("a token can read only its own regions, and an unreachable region does not affect the others", async ({
  lab,
  page,
  otherUser,
}) => {
  const settings = { ACL: "true", TLS: "true" };
  const home = await lab.startNomad(0, settings);
  const eu = await lab.startNomad(0, { ...settings, REGION: "eu", JOIN: home.dir });
  await Promise.all([lab.addNodes(home, "home-1"), lab.addNodes(eu, "eu-1")]);
  await Promise.all([home.deploy(systemJob("at-home", 64), 1), eu.deploy(systemJob("in-europe", 64), 1)]);
  const everywhere = await home.createTokenWithFields({ Global: true }, readPolicy("view"));
  const local = await home.createToken(readPolicy("view"));
  const env = { ...home.env, NOMAD_TOKEN: everywhere };
  await expect.poll(async () => (await lab.run(["doctor"], { ...env, NOMAD_REGION: "eu" })).code).toBe(0);
  const { url } = await lab.serve(env, "--viewers", "token");
  const both = { ...env, NOMAD_ADDR: `${eu.address},${home.address}` };
  const twoRegionServer = await lab.serve(both);
  await waitUntilReady(twoRegionServer.url);
  expect((await lab.run(["doctor"], both)).stdout).toContain("The addresses belong to the regions eu and global.");
  expect((await lab.run(["doctor"], { ...env, NOMAD_TOKEN: local })).stdout).toContain(
    "eu: NOMAD_TOKEN is not valid there",
  );

  await page.goto(`${url}/coverage`);
  await completeSignIn(page, everywhere);
  await page.getByLabel("Region").selectOption("eu");
  await expect(page).toHaveURL(`${url}/coverage?region=eu`);
  await expect(page.getByRole("link", { name: "in-europe" }).first()).toBeVisible();

  await otherUser.goto(`${url}/coverage`);
  await completeSignIn(otherUser, local);
  await otherUser.getByLabel("Region").selectOption("eu");
  await expect(otherUser.getByText("is not valid in this region")).toBeVisible();
  const asLocal = (path: string) => otherUser.request.get(url + path);
  expect((await asLocal("/api/v1/coverage?region=eu")).status()).toBe(401);
  const conflictingRegions = await asLocal(
    `/api/v1/view?region=global&key=a&key=b&link=${encodeURIComponent("/coverage?region=eu")}`,
  );
  expect(await conflictingRegions.text()).not.toContain("in-europe");
  await otherUser.getByLabel("Region").selectOption("global");
  await expect(otherUser.getByRole("link", { name: "at-home" }).first()).toBeVisible();

  // While the region's server is frozen, every request to it hangs.
  eu.signal("SIGSTOP");
  lab.onCleanup(() => Promise.resolve(eu.signal("SIGCONT")));
  await home.deploy(systemJob("meanwhile", 64), 1);
  await expect(otherUser.getByRole("link", { name: "meanwhile" }).first()).toBeVisible();
  await expect(notices(page)).toContainText("Cannot read from Nomad.");
  await expect(page.getByRole("link", { name: "in-europe" }).first()).toBeVisible();
  await expect(otherUser.getByRole("status")).toHaveText("live");

  // The other region also works if the unreachable region is Plimsoll's default.
  const second = await lab.serve({ ...env, NOMAD_REGION: "eu" }, "--viewers", "token");
  await otherUser.goto(`${second.url}/coverage?region=global`);
  await completeSignIn(otherUser, local);
  await expect(otherUser.getByRole("link", { name: "at-home" }).first()).toBeVisible();
  await otherUser.getByLabel("Region").selectOption("eu");
  await expect(headline(otherUser)).toHaveText("Nomad cannot be reached to check your token", { timeout: 60_000 });
  await saveScreenshots(otherUser, "region-lost");
  const { code, stdout } = await lab.run(["doctor"], env);
  expect(code, stdout).toBe(0);
  expect(stdout).toMatch(/WARNING +region +eu: /);

  // After failover to an agent of another region, that region's data must not be shown as the unreachable one's.
  await twoRegionServer.child.waitForOutput(/failing over[^]*(failing over|no path to the region)/);
  expect(await getJson(`${twoRegionServer.url}/api/v1/coverage`)).toMatchObject({ region: "eu", complete: false });

  eu.signal("SIGCONT");
  await expect(page.getByRole("status")).toHaveText("live", { timeout: 90_000 });
});
