//! The configuration file that lists A-term screens, in WSClean's format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::fits::ScreenKind;
use crate::text::read_text;
use crate::{Error, Result};

/// Keys that tune how WSClean resamples a screen. They do not change what the screen means.
const RESAMPLING_KEYS: [&str; 3] = ["window", "downsample", "update_interval"];

/// One term: the files of a screen, which join along time.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// The term's name in the file, in lower case.
    pub name: String,
    /// What its files hold.
    pub kind: ScreenKind,
    /// Its FITS files.
    pub images: Vec<PathBuf>,
}

/// Reads the terms in the order listed. Later ones multiply on the left.
///
/// A relative file name is looked up in the working folder, as WSClean does, and beside the
/// configuration file. It is an error if those are two files.
pub fn read_aterm_config(path: &Path) -> Result<Vec<Term>> {
    let mut terms = parse(&read_text(path)?).map_err(|problem| Error::content(path, problem))?;
    for image in terms.iter_mut().flat_map(|term| &mut term.images) {
        let beside = path.with_file_name("").join(&image);
        match (image.canonicalize(), beside.canonicalize()) {
            (Ok(here), Ok(there)) if here != there => {
                let problem = format!(
                    "both {} and {} exist; write the full path",
                    here.display(),
                    there.display()
                );
                return Err(Error::content(path, problem));
            }
            (Ok(_), _) => {}
            (Err(_), _) => *image = beside,
        }
    }
    Ok(terms)
}

fn parse(text: &str) -> std::result::Result<Vec<Term>, String> {
    let entries = entries(text)?;
    let names = entries.get("aterms").filter(|names| !names.is_empty());
    let names = names.ok_or("it lists no terms; start with a line like: aterms = [ tec ]")?;
    let term = |name: &String| {
        let name = name.to_lowercase();
        let entry = |key| entries.get(&format!("{name}.{key}"));
        let type_name = entry("type").map_or(name.clone(), |words| words.join(" ").to_lowercase());
        let kind = match type_name.as_str() {
            "tec" => ScreenKind::Tec,
            "diagonal" => ScreenKind::Diagonal,
            _ => {
                return Err(format!(
                    "the term {name} has the type {type_name}; only tec and diagonal are supported"
                ));
            }
        };
        let prefix = format!("{name}.");
        let mut keys = entries.keys().filter_map(|key| key.strip_prefix(&prefix));
        if let Some(key) =
            keys.find(|key| !["type", "images"].contains(key) && !RESAMPLING_KEYS.contains(key))
        {
            return Err(format!("{name}.{key} is not a known key"));
        }
        let images = entry("images").filter(|images| !images.is_empty());
        let images = images.ok_or(format!("{name}.images is missing or empty"))?;
        Ok(Term {
            images: images.iter().map(PathBuf::from).collect(),
            name,
            kind,
        })
    };
    names.iter().map(term).collect()
}

/// Each lower-case key with the words of its value. A list may run over several lines.
fn entries(text: &str) -> std::result::Result<BTreeMap<String, Vec<String>>, String> {
    let mut entries = BTreeMap::new();
    let mut lines = text.lines().map(tokens).zip(1..);
    while let Some((mut statement, number)) = lines.next() {
        while statement.contains(&Token::Open) && !statement.contains(&Token::Close) {
            let (more, _) = lines
                .next()
                .ok_or(format!("line {number}: the list has no ]"))?;
            statement.extend(more);
        }
        let (key, value) = match &statement[..] {
            [] => continue,
            [
                Token::Word(key),
                Token::Equals,
                Token::Open,
                value @ ..,
                Token::Close,
            ]
            | [Token::Word(key), Token::Equals, value @ ..] => (key, value),
            _ => return Err(format!("line {number}: expected key = value")),
        };
        let word = |token: &Token| match token {
            Token::Word(word) => Ok(word.clone()),
            _ => Err(format!(
                "line {number}: a stray =, [ or ] in the value of {key}"
            )),
        };
        let words = value
            .iter()
            .map(word)
            .collect::<std::result::Result<_, _>>()?;
        if entries.insert(key.to_lowercase(), words).is_some() {
            return Err(format!("line {number}: {key} is given twice"));
        }
    }
    Ok(entries)
}

#[derive(PartialEq)]
enum Token {
    Word(String),
    Equals,
    Open,
    Close,
}

/// Words are separated by commas or spaces, unless they are in quotes.
fn tokens(line: &str) -> Vec<Token> {
    let separates = |c: char| c.is_whitespace() || c == ',';
    let mut tokens = Vec::new();
    let mut chars = line.chars().peekable();
    while let Some(first) = chars.next() {
        tokens.push(match first {
            '#' => break,
            '=' => Token::Equals,
            '[' => Token::Open,
            ']' => Token::Close,
            '"' | '\'' => Token::Word(chars.by_ref().take_while(|&c| c != first).collect()),
            _ if separates(first) => continue,
            _ => {
                let rest =
                    std::iter::from_fn(|| chars.next_if(|&c| !separates(c) && !"#=[]".contains(c)));
                Token::Word(std::iter::once(first).chain(rest).collect())
            }
        });
    }
    tokens
}
