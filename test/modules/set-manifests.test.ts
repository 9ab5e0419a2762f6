import { copyFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { manifestLister } from "../../src/main/cli/load-modules.js";
import { scratchFolder } from "../support/files.js";
import { writeModule } from "../support/modules.js";
import { eventsOf, recorder, startHost } from "./support.js";

test("manifests are added, changed, moved, renamed and removed, and a bad one affects no other", {
  tags: "long",
}, async () => {
  const { host, feed, datadir } = startHost();
  const folder = scratchFolder();
  const [a, b, c] = ["a", "b", "c"].map((name) => writeModule(folder, name, recorder())) as [
    string,
    string,
    string,
  ];
  const [bad, twin] = [join(folder, "bad.toml"), join(folder, "twin.toml")];
  writeFileSync(bad, "name =");
  copyFileSync(a, twin);
  const set = async (...paths: string[]) =>
    (await host.setManifests(paths)).map(
      (change) => `${change.outcome} ${"name" in change ? change.name : change.error.code}`,
    );
  const names = () =>
    host
      .list()
      .map(({ name }) => name)
      .sort();

  expect(await set(bad, a, b, a)).toEqual(["failed INVALID_MANIFEST", "loaded a", "loaded b"]);
  writeFileSync(b, "broken");
  expect(await set(twin, a, b, c)).toEqual([
    "failed INVALID_MANIFEST",
    "failed INVALID_MANIFEST",
    "loaded c",
    "reloaded a",
  ]);
  feed.extend([1]);
  await host.caughtUp();
  for (const name of ["a", "b", "c"]) expect(await eventsOf(datadir, name)).toBe("+1");

  writeFileSync(c, 'name = "d"\nentry = "c.mjs"');
  expect(await set(twin, c)).toEqual(["removed b", "removed c", "loaded d", "reloaded a"]);
  writeFileSync(a, "no longer read");
  await host.reload("a");
  expect(names()).toEqual(["a", "d"]);
  expect(await set()).toEqual(["removed a", "removed d"]);
  expect(await host.listStores()).toHaveLength(4);
});

test("a manifest that is deleted is no longer listed, but those of a folder that is gone are", () => {
  const [folder, other] = [scratchFolder(), scratchFolder()];
  const [a, b] = [writeModule(folder, "a", ""), writeModule(other, "b", "")];
  const list = manifestLister([folder, b]);
  expect(list()).toEqual([a, b]);
  rmSync(b);
  rmSync(folder, { recursive: true });
  expect(list()).toEqual([a]);
});
