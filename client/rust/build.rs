//! Compiles the C client into the crate. `c/` holds links to its sources, so that `cargo vendor` takes them along.
//!
//! The `cc` crate would do this too, but then the client would need a registry.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

/// The words of a setting such as CC, under any of the names that the `cc` crate reads it by.
fn setting(name: &str, default: &str) -> Vec<String> {
    let target = env::var("TARGET").unwrap_or_default();
    let side = if env::var("HOST").as_ref() == Ok(&target) { "HOST" } else { "TARGET" };
    let names = [
        format!("{name}_{target}"),
        format!("{name}_{}", target.replace('-', "_")),
        format!("{side}_{name}"),
        name.to_owned(),
    ];
    for name in &names {
        println!("cargo:rerun-if-env-changed={name}");
    }
    let value = names.iter().filter_map(|name| env::var(name).ok()).find(|value| !value.trim().is_empty());
    value.as_deref().unwrap_or(default).split_whitespace().map(str::to_owned).collect()
}

fn tool(name: &str, default: &str) -> Command {
    let words = setting(name, default);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// The host's compiler would make an object for the wrong machine, or against the wrong C library.
fn default_compiler() -> Result<String, env::VarError> {
    let (host, arch) = (env::var("HOST")?, env::var("CARGO_CFG_TARGET_ARCH")?);
    let libc = env::var("CARGO_CFG_TARGET_ENV")?;
    Ok(match (host.starts_with(&arch), libc.as_str()) {
        _ if host == env::var("TARGET")? => "cc".to_owned(),
        (true, "musl") => "musl-gcc".to_owned(),
        _ => format!("{arch}-linux-{libc}-gcc"),
    })
}

fn run(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().to_string_lossy().into_owned();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{program} failed ({status})")),
        Err(error) => Err(format!("cannot run {program}: {error}. Set CC and AR to the target's C compiler and ar")),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" || env::var("CARGO_CFG_TARGET_POINTER_WIDTH")? != "64" {
        return Err("infermeter needs 64-bit Linux: list it under a [target.'cfg(...)'.dependencies]".into());
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let object = out.join("exports.o");
    run(tool("CC", &default_compiler()?)
        .args(["-std=gnu11", "-O2", "-fPIC", "-ffunction-sections", "-fdata-sections", "-falign-functions=64"])
        .args(setting("CFLAGS", ""))
        .arg("-Dgetenv=imrust_getenv") // see src/environment.rs
        .args(["-fno-lto", "-Ic/client", "-c", "c/client/library/exports.c", "-o"])
        .arg(&object))?;
    run(tool("AR", "ar").arg("rcs").arg(out.join("libinfermeter.a")).arg(&object))?;
    println!("cargo:rustc-link-search=native={}", out.display());
    println!("cargo:rustc-link-lib=static=infermeter");
    println!("cargo:rerun-if-changed=c");
    Ok(())
}
