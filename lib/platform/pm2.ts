// PM2 runs a script through a wrapper of its own.
const WRAPPER = /[\\/]pm2[\\/]lib[\\/]ProcessContainer(Fork)?\.js$/;

/** Not by PM2's variables, which the script's own children inherit. */
export const isUnderPm2 = (): boolean => WRAPPER.test(process.argv[1] ?? '');

/** In cluster mode the app's variables come as JSON, which the wrapper unpacks only after any preload has run. */
export function withPm2Variables(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  if (!env.pm2_env || !isUnderPm2()) return env;
  const packed = Object.entries(JSON.parse(env.pm2_env)).map(([name, value]) => [name, String(value)]);
  return { ...env, ...Object.fromEntries(packed) };
}
