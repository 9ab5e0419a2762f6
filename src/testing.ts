/**
 * Seeded, valid chains for tests and benchmarks.
 *
 * @packageDocumentation
 */

export type { GeneratedBlock } from "./main/testing/generate/block-builder.js";
export {
  type GeneratedChain,
  type GenerateOptions,
  generateChain,
} from "./main/testing/generate/generate-chain.js";
export { type WrittenChain, writeChain } from "./main/testing/generate/write-chain.js";
