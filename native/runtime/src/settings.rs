//! How settings are read, whether from system properties or from the environment.
//!
//! Java reads the same values without this library too. `tests/data/setting-values.txt` holds both to one rule.

use std::time::Duration;

use rmm_core::overflow::OverflowOptions;
use rmm_core::{Error, Result};

/// A setting as the user gave it.
pub struct Setting {
    pub name: String,
    pub text: String,
}

impl Setting {
    /// `None` if it is empty, which counts as unset.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let text = Some(self.text.trim()).filter(|text| !text.is_empty());
        let named = |error| Error::InvalidArgument(format!("{} is '{}': {error}", self.name, self.text));
        text.map(parse).transpose().map_err(named)
    }
}

pub fn parse_boolean(text: &str) -> Result<bool> {
    choose(text, &[("true", true), ("false", false), ("1", true), ("0", false)])
}

pub fn choose<T: Copy>(text: &str, options: &[(&str, T)]) -> Result<T> {
    let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = options.iter().map(|&(name, _)| name).collect();
        Error::InvalidArgument(format!("it must be one of: {}", names.join(", ")))
    })
}

/// `never` is the longest.
pub fn parse_delay(text: &str) -> Result<Duration> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let units = [("ms", 1e0), ("s", 1e3), ("m", 6e4), ("min", 6e4), ("h", 36e5)];
    match (number.parse::<f64>(), choose(unit.trim_start(), &units)) {
        _ if text.eq_ignore_ascii_case("never") => Ok(Duration::MAX),
        (Ok(number), Ok(unit)) if number * unit < 1e12 => {
            Ok(Duration::from_millis((number * unit).round() as u64))
        }
        _ => Err(Error::InvalidArgument(format!(
            "'{text}' is not a delay; write a number and one of ms, s, min, h, as in 30s, or write never"
        ))),
    }
}

/// A boolean, or the most host memory to use. `None` if it is off.
pub fn parse_overflow(text: &str) -> Result<Option<OverflowOptions>> {
    match (parse_boolean(text), parse_size(text)) {
        (Ok(is_on), _) => Ok(is_on.then(|| OverflowOptions::new(None))),
        (_, Ok(ceiling)) => Ok((ceiling > 0).then(|| OverflowOptions::new(Some(ceiling)))),
        (_, Err(error)) => {
            Err(Error::InvalidArgument(format!("it must be true, false or a size, and {error}")))
        }
    }
}

pub fn parse_size(text: &str) -> Result<u64> {
    let upper = text.trim().to_ascii_uppercase();
    let (number, unit) =
        upper.split_at(upper.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(upper.len()));
    let bytes = || {
        let unit = unit.trim_start();
        let scale: u128 = match unit.split_at_checked(unit.len().min(1))? {
            ("" | "B", "") if !number.contains('.') => 1,
            ("", _) => return None,
            (prefix, "B") => 1000u128.pow("KMGTPE".find(prefix)? as u32 + 1),
            (prefix, "" | "I" | "IB") => 1024u128.pow("KMGTPE".find(prefix)? as u32 + 1),
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
        // Digit by digit from the right, which is exact for a fraction of any length.
        let mut digits = (!fraction.is_empty()).then_some(fraction)?.chars().rev();
        let part =
            digits.try_fold(0, |part, digit| Some((part + u128::from(digit.to_digit(10)?) * scale) / 10))?;
        i64::try_from(whole.parse::<u128>().ok()?.checked_mul(scale)?.checked_add(part)?).ok()
    };
    bytes().map(|bytes| bytes as u64).ok_or_else(|| {
        Error::InvalidArgument(format!(
            "'{text}' is not a size under 8EiB; write bytes, as in 1048576, or a number and one of KiB, MiB, \
             GiB, TiB, KB, MB, GB, TB, as in 1.5GiB"
        ))
    })
}
