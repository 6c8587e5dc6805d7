// Chooses and downloads tarballs with the libraries inside npm, so that the user's own settings for npm apply.
// It asks only the configured registries, and unpacks and runs nothing. See download.py for orders.json.
const fs = require('node:fs')
const path = require('node:path')
const fromNpm = require('node:module').createRequire(path.join(process.execPath, '../../lib/node_modules/npm/'))
const [Npm, pacote, parseSpec, pickManifest, semver, ssri] =
  ['./lib/npm.js', 'pacote', 'npm-package-arg', 'npm-pick-manifest', 'semver', 'ssri'].map(fromNpm)

const orders = JSON.parse(fs.readFileSync('orders.json', 'utf8'))
const NOT_SERVED = ['E404', 'E410', 'ETARGET', 'ENOVERSIONS', 'EINTEGRITY']
const AT_ONCE = 16

const failure = (code, message) => Object.assign(new Error(message), { code })

function unlessNotServed (error) {
  if (!NOT_SERVED.includes(error.code)) throw error
}

// Failures are reported in the order of the items, so that the same inputs give the same message.
async function mapLimited (items, work) {
  const results = []
  for (let start = 0; start < items.length; start += AT_ONCE) {
    for (const result of await Promise.allSettled(items.slice(start, start + AT_ONCE).map(work))) {
      if (result.status === 'rejected') throw result.reason
      results.push(result.value)
    }
  }
  return results
}

// What a dependency asks of a registry, or null if it names a git repository, an address or a path.
function registrySpec (name, spec) {
  try {
    const parsed = parseSpec.resolve(name, spec.replace(/^npm:(?=[\d^~<>=*])/, '') || '*')
    return parsed.registry ? parsed.subSpec ?? parsed : null
  } catch {
    return null
  }
}

function runsHere (manifest) {
  const allows = (field, value) => {
    const list = [manifest[field] ?? []].flat()
    return !list.includes(`!${value}`) && (list.includes(value) || list.includes('any') || list.every(x => x[0] === '!'))
  }
  return allows('os', 'linux') && allows('cpu', process.arch) && allows('libc', 'glibc')
}

function edgesOf (manifest) {
  const bundled = manifest.bundleDependencies ?? manifest.bundledDependencies
  const optional = manifest.optionalDependencies ?? {}
  const required = bundled === true ? {} : { ...manifest.dependencies, ...optional }
  const peers = Object.entries(manifest.peerDependencies ?? {})
  return [
    ...Object.entries(required).map(([name, spec]) => ({ name, spec, optional: name in optional })),
    ...peers.filter(([name]) => !manifest.peerDependenciesMeta?.[name]?.optional)
      .map(([name, spec]) => ({ name, spec, optional: true, peer: true }))
  ].filter(edge => typeof edge.spec === 'string' && !(Array.isArray(bundled) && bundled.includes(edge.name)))
}

// The locked packages, and for each range that they leave unmet the version of that date, with all that it needs.
// Any package manager can build its tree from this set, because every range has a version in it.
async function resolve (options) {
  const chosen = new Map()
  const packuments = new Map()
  const packument = (name, fullMetadata) => {
    const key = `${name} ${fullMetadata}`
    if (!packuments.has(key)) packuments.set(key, pacote.packument(name, { ...options, fullMetadata }))
    return packuments.get(key)
  }
  const choose = (name, manifest, integrity) => {
    if (!chosen.has(name)) chosen.set(name, new Map())
    const { version, dist } = manifest
    integrity ||= dist.integrity?.split(' ').sort().pop() ?? String(ssri.fromHex(dist.shasum, 'sha1'))
    if (!chosen.get(name).has(version)) chosen.get(name).set(version, { name, version, integrity, tags: [], manifest })
    return chosen.get(name).get(version)
  }
  const isMet = ({ name, fetchSpec, type }) => [...chosen.get(name)?.values() ?? []].some(found => type === 'tag'
    ? found.isLocked || found.tags.includes(fetchSpec)
    : semver.satisfies(found.version, fetchSpec, { loose: true, includePrerelease: found.isLocked }))

  await mapLimited(orders.locked, async ({ name, version, integrity }) => {
    const manifest = (await packument(name, false).catch(unlessNotServed))?.versions?.[version]
    // An absent version still meets its ranges, so that no other version replaces it.
    const found = manifest ? choose(name, manifest, integrity) : choose(name, { version }, 'absent')
    Object.assign(found, { isLocked: true, isAbsent: !manifest })
  })

  const unmetRanges = new Set()
  const pick = async ({ spec }) => {
    try {
      const document = await packument(spec.name, true)
      const dated = Object.entries(document.versions ?? {}).filter(([version]) => document.time?.[version])
      if (document.versions && !dated.length) throw failure('ENOTIME', `The registry gives no dates for ${spec.name}`)
      return pickManifest({ ...document, versions: Object.fromEntries(dated) }, spec.fetchSpec, { before: orders.before })
    } catch (error) {
      unlessNotServed(error)
      unmetRanges.add(`${spec.name}@${spec.fetchSpec}`)
    }
  }
  // Peers wait until nothing else does, because another dependency usually supplies them.
  for (let waiting = orders.wanted; waiting.length;) {
    const peersOnly = waiting.every(edge => edge.peer)
    const unmet = waiting.filter(edge => peersOnly || !edge.peer)
      .map(edge => ({ ...edge, spec: registrySpec(edge.name, edge.spec) })).filter(({ spec }) => spec && !isMet(spec))
    if (unmet.length && !orders.before) return { packages: [], needs_date: true }
    waiting = waiting.filter(edge => edge.peer && !peersOnly)
    const seen = new Set()
    for (const [index, manifest] of (await mapLimited(unmet, pick)).entries()) {
      if (!manifest) continue
      const { spec, optional } = unmet[index]
      const found = choose(spec.name, manifest)
      if (spec.type === 'tag' && !found.tags.includes(spec.fetchSpec)) found.tags.push(spec.fetchSpec)
      if (!seen.has(found)) waiting.push(...edgesOf(manifest).map(edge => ({ ...edge, optional: optional || edge.optional })))
      seen.add(found)
    }
  }

  const all = [...chosen.values()].flatMap(versions => [...versions.values()])
  const isOptional = new Set(all.flatMap(({ manifest }) => Object.keys(manifest.optionalDependencies ?? {})))
  const isNeeded = ({ name, manifest }) => orders.all_platforms || runsHere(manifest) || !isOptional.has(name)
  const served = all.filter(found => !found.isAbsent && isNeeded(found))
  const causes = unavailable(all, unmetRanges)
  const absent = new Set([...unmetRanges, ...all.filter(found => found.isAbsent).map(idOf)])
  return {
    packages: served.map(({ name, version, integrity, tags }) => ({ name, version, integrity, tags })),
    unavailable: causes,
    absent: [...new Set(Object.values(causes))].filter(cause => absent.has(cause))
  }
}

const idOf = ({ name, version }) => `${name}@${version}`

// For each wanted package that cannot be had from the registry, or that needs such a one: the dependency to blame.
function unavailable (all, unmetRanges) {
  const blamed = new Map(all.filter(found => found.isAbsent).map(found => [found, idOf(found)]))
  const blame = ({ name, spec }) => {
    const parsed = registrySpec(name, spec)
    const fits = found => found.name === parsed.name &&
      (parsed.type === 'tag' || semver.satisfies(found.version, parsed.fetchSpec, true))
    if (!parsed) return orders.overridden.includes(name) ? undefined : name
    if (unmetRanges.has(`${parsed.name}@${parsed.fetchSpec}`)) return `${parsed.name}@${parsed.fetchSpec}`
    return [...blamed].find(([found]) => fits(found))?.[1]
  }
  for (let known = -1; known < blamed.size;) {
    known = blamed.size
    for (const found of all) {
      const cause = edgesOf(found.manifest).filter(edge => !edge.optional).map(blame).find(Boolean)
      if (cause && !blamed.has(found)) blamed.set(found, cause)
    }
  }
  return Object.fromEntries(orders.wanted.map(edge => [edge.name, blame(edge)]).filter(row => row[1]))
}

async function download (options) {
  await mapLimited(orders.packages, async ({ name, version, integrity }) => {
    const manifest = (await pacote.packument(name, options)).versions?.[version]
    if (!manifest) throw failure('ETARGET', `${name}@${version} is not in the registry`)
    // As in npm, a mirror that repeats the default registry's addresses is asked for the tarballs too.
    const address = new URL(manifest.dist.tarball)
    const isDefault = address.origin === new URL(options.defaultRegistry).origin
    const registry = fromNpm('npm-registry-fetch').pickRegistry(name, options).replace(/\/$/, '')
    const content = await pacote.tarball(`${name}@${version}`, {
      ...options, integrity, resolved: isDefault ? registry + address.pathname : address.href
    }).catch(error => { throw failure(error.code, `${name}@${version}: ${error.message}`) })
    if (!ssri.checkData(content, integrity)) throw failure('EINTEGRITY', `${name}@${version} does not match its hash`)
    fs.writeFileSync(path.join(orders.folder, `${name.replace('/', '+')}@${version}.tgz`), content)
  })
  return {}
}

async function main () {
  const npm = new Npm()
  await npm.load()
  const defaultRegistry = npm.config.defaults.registry
  const options = { ...npm.flatOptions, defaultRegistry, before: null, packumentCache: new Map() }
  return (orders.folder ? download : resolve)(options)
}

main().catch(error => ({ error: error.message, is_not_served: NOT_SERVED.includes(error.code) })).then(answer => {
  fs.writeFileSync('answer.json', JSON.stringify(answer))
  process.exit(0)
})
