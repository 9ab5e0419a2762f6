import type { Command } from "commander";
import type { Decoded } from "../../../index.js";
import { decodeNamed } from "../../../shared/files/read-ssz.js";
import { defineCommand } from "../define-command.js";
import { readInput } from "../ssz-inputs.js";
import { printJson, valueToJson } from "../write-output.js";

/** `{type, value}`, where a response's value is the list of its chunks. */
function* jsonOf({ encoding, values, error }: Decoded, newline: string): Generator<string> {
  const inner = newline && `${newline}  `;
  const innermost = newline && `${newline}    `;
  const space = newline && " ";
  const [only] = encoding === "response" ? [] : values;
  yield `{${inner}"type":${space}"${only?.type ?? "response"}",${inner}"value":${space}`;
  if (only) yield* valueToJson(only, inner);
  else {
    yield "[";
    for (const [at, value] of values.entries()) {
      yield (at > 0 ? "," : "") + innermost;
      yield* valueToJson(value, innermost);
    }
    yield `${inner}]`;
  }
  if (error) yield `,${inner}"peerError":${space}${JSON.stringify(error)}`;
  yield `${newline}}`;
}

export function addDecode(program: Command): void {
  defineCommand(program, {
    usage: "decode <FILE>",
    summary: "print a block, a state, a vote or a response as JSON; - reads standard input",
    example: "decode block.ssz",
  }).action(async (path: string, { json }: { json?: boolean }) => {
    const decoded = decodeNamed(await readInput(path));
    await printJson((newline) => jsonOf(decoded, newline), json);
  });
}
