import { expect, test } from "vitest";
import { cli, cliJson } from "../support/cli.js";
import { importedChain } from "./support.js";

test("checkpoint moves a datadir, and status, export and import deal with its gap", {
  tags: "long",
}, async () => {
  const { datadir: full, genesis, response, path } = await importedChain();
  const at = ["--datadir", path("stopped")];
  await cli("export", "--datadir", full, "--to", "10", "--out", path("first"));
  await cli("state", "25", "--datadir", full, "--out", path("state.ssz"));
  await cli("init", ...at, "--genesis", genesis);
  await cli("import", ...at, path("first"));
  expect(await cli("checkpoint", ...at)).toMatchObject({ status: 2 });

  const move = ["checkpoint", ...at, "--checkpoint-state", path("state.ssz")];
  expect((await cli(...move)).stdout).toMatch(/Moved to .*slot 25.*\nSlots 11 to 24 are missing/);
  expect(await cliJson(...move)).toMatchObject({ status: 0, json: { moved: false } });
  expect((await cli("status", ...at)).stdout).toMatch(/with states +slots 0 to 10 and 25\n/);
  expect((await cli("state", "15", ...at)).stderr).toMatch(/checkpoint of slot 25, in a gap/);
  expect((await cli("tree", ...at, "--from", "9")).stdout).toMatch(
    /^● slot 9 .*\n● slot 10 .*\n┆ no states for slots 11 to 24\n● slot 25 /,
  );
  const fixture = (from: string, to: string) =>
    cliJson("export", ...at, "--from", from, "--to", to, "--fixture", path(`from-${from}`));
  expect((await fixture("5", "9")).json.blocks).toBe(5);
  expect((await fixture("15", "20")).json.error.message).toMatch(/checkpoint at slot 25/);

  expect(await cli("import", ...at, response)).toMatchObject({ status: 0 });
  const whole = [{ fromSlot: 0, toSlot: 30 }];
  expect((await cliJson("status", ...at)).json).toMatchObject({
    anchor: { slot: 0 },
    checkpoint: { slot: 25 },
    history: { blocks: whole, proofs: whole, states: whole },
  });
  expect((await fixture("15", "20")).json.blocks).toBe(6);
  expect((await cliJson("state", "15", ...at)).json).toEqual(
    (await cliJson("state", "15", "--datadir", full)).json,
  );
});
