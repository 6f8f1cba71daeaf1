//! The terms of a soil or rock description, as written to BS 5930, ISO 14688, Geoguide 3 or ASTM D2488.
//!
//! The *main clause* runs up to the principal soil or rock, which loggers write in capitals. Its words, and the grades
//! of consistency, density, strength and weathering in it, say most about the test results. A text in which no
//! principal material is recognized has no terms, but is still compared with the site's other descriptions.

const SAPROLITE: &str = "saprolite";

/// The principal materials: each class, whether it is rock, and its nouns.
const MATERIALS: [(&str, bool, &[&str]); 13] = [
    ("clay", false, &["clay", "clays"]),
    ("silt", false, &["silt", "silts"]),
    ("sand", false, &["sand", "sands"]),
    ("gravel", false, &["gravel", "gravels", "cobbles", "boulders", "boulder"]),
    ("peat", false, &["peat"]),
    ("topsoil", false, &["topsoil"]),
    (SAPROLITE, false, &["saprolite"]),
    ("chalk", true, &["chalk"]),
    ("coal", true, &["coal", "lignite"]),
    ("mudstone", true, &["mudstone", "shale", "siltstone", "claystone", "marl", "seatearth"]),
    ("sandstone", true, &["sandstone", "conglomerate", "breccia", "greywacke", "gritstone"]),
    ("limestone", true, &["limestone", "dolomite", "dolostone", "marble"]),
    (
        "crystalline",
        true,
        &[
            "granite",
            "granodiorite",
            "diorite",
            "gabbro",
            "basalt",
            "dolerite",
            "andesite",
            "rhyolite",
            "tuff",
            "schist",
            "gneiss",
            "slate",
            "quartzite",
            "psammite",
            "pelite",
            "phyllite",
        ],
    ),
];

/// Words that qualify the next one.
const MODIFIERS: [&str; 8] =
    ["very", "slightly", "extremely", "moderately", "medium", "highly", "completely", "partially"];

/// The ordinal scales: each one's term, and the score of each grade.
const GRADES: [(&str, &[(&str, f64)]); 4] = [
    (
        "grade:consistency",
        &[
            ("very soft", -1.0),
            ("soft", -0.5),
            ("firm", 0.0),
            ("medium stiff", 0.0),
            ("stiff", 0.5),
            ("very stiff", 1.0),
            ("hard", 1.3),
        ],
    ),
    (
        "grade:density",
        &[("very loose", -1.0), ("loose", -0.5), ("medium dense", 0.0), ("dense", 0.5), ("very dense", 1.0)],
    ),
    (
        "grade:strength",
        &[
            ("extremely weak", -1.3),
            ("very weak", -1.0),
            ("weak", -0.5),
            ("moderately weak", -0.3),
            ("medium strong", 0.0),
            ("moderately strong", 0.0),
            ("strong", 0.5),
            ("very strong", 1.0),
            ("extremely strong", 1.3),
        ],
    ),
    (
        "grade:weathering",
        &[
            ("fresh", -1.0),
            ("slightly weathered", -0.5),
            ("moderately weathered", 0.0),
            ("highly weathered", 0.5),
            ("completely weathered", 1.0),
        ],
    ),
];

/// Only this many words of a description are read.
const MAX_WORD_COUNT: usize = 60;
const SIGNATURE_WORDS: usize = 4;

/// What the model reads in one description.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Description {
    /// The index of the principal material in `MATERIALS`.
    material_index: Option<usize>,
    /// The sum of the grade scores, in quarters. With the material, it tells soft clay from stiff clay.
    pub grade_key: i64,
    pub is_made_ground: bool,
    /// A hashed set of the words of the main clause, or of the whole text if it has no principal material.
    signature: [u64; SIGNATURE_WORDS],
}

struct Word<'a> {
    /// In lower case, and preceded by its modifier.
    text: &'a str,
    is_capitalized: bool,
    /// A sentence or a subordinate clause starts here.
    starts_clause: bool,
}

impl Description {
    /// Reads `text`, and calls `add_term(prefix, name, value)` for each of its terms.
    pub fn parse(text: &str, mut add_term: impl FnMut(&str, &str, f64)) -> Self {
        let mut buffer = String::new();
        let words = split_words(text, &mut buffer);
        let principal = find_principal_material(&words);
        let main_length = principal.map_or(words.len(), |(word_index, _)| word_index + 1);
        let mut description = Self { material_index: principal.map(|(_, index)| index), ..Self::default() };
        for word in &words[..main_length] {
            let bit = hash_word(word.text) as usize % (64 * SIGNATURE_WORDS);
            description.signature[bit / 64] |= 1 << (bit % 64);
        }
        let Some(material) = description.get_material() else { return description };
        add_term("material:", material, 1.0);
        let mut score_sum = 0.0;
        for (term, grades) in GRADES {
            let find_score = |word: &Word| grades.iter().find(|(name, _)| *name == word.text).map(|grade| grade.1);
            // "Firm to stiff" is between the two.
            let scores: Vec<f64> = words[..main_length].iter().filter_map(find_score).take(2).collect();
            if !scores.is_empty() {
                let score = scores.iter().sum::<f64>() / scores.len() as f64;
                // The strength of a rock that has weathered to a soil is not on the scale that other rocks are.
                if term != "grade:strength" || principal.is_some_and(|(_, index)| MATERIALS[index].1) {
                    add_term("", term, score);
                    add_term(term, ":stated", 1.0);
                }
                score_sum += score;
            }
        }
        description.grade_key = (4.0 * score_sum).round() as i64;
        description.is_made_ground =
            words.iter().any(|word| word.is_capitalized && matches!(word.text, "made" | "fill"))
                || matches!(words[0].text, "made" | "fill");
        if description.is_made_ground {
            add_term("material:", "made ground", 1.0);
        }
        for (index, word) in words.iter().enumerate() {
            if index + 1 != main_length && word.text.len() > 2 && words[..index].iter().all(|w| w.text != word.text) {
                add_term(if index < main_length { "main:" } else { "other:" }, word.text, 1.0);
            }
        }
        description
    }

    /// The class of the principal material, such as "clay" or "mudstone".
    pub fn get_material(&self) -> Option<&'static str> {
        self.material_index.map(|index| MATERIALS[index].0)
    }

    /// A number that is equal for descriptions of the same material, with made ground apart from natural ground.
    pub fn get_material_key(&self) -> Option<i64> {
        self.material_index.map(|index| 2 * index as i64 + i64::from(self.is_made_ground))
    }

    /// The Jaccard distance between the sets of words: 0 for the same words, and 1 for none in common.
    #[inline(always)]
    pub fn compute_distance(&self, other: &Self) -> f64 {
        let (mut differing_count, mut union_count) = (0, 0);
        for (a, b) in self.signature.iter().zip(&other.signature) {
            differing_count += (a ^ b).count_ones();
            union_count += (a | b).count_ones();
        }
        f64::from(differing_count) / f64::from(union_count.max(1))
    }
}

/// The FNV-1a hash, which is the same on every platform and in every release.
fn hash_word(word: &str) -> u32 {
    let hash = word.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash ^ (hash >> 16)
}

/// Splits `text` into words, whose text is stored in `buffer`.
fn split_words<'a>(text: &str, buffer: &'a mut String) -> Vec<Word<'a>> {
    let mut spans: Vec<(usize, usize, bool, bool)> = Vec::new();
    let (mut starts_clause, mut follows_modifier) = (false, false);
    for piece in text.split_inclusive(|character: char| !character.is_alphabetic()) {
        let word = piece.trim_end_matches(|character: char| !character.is_alphabetic());
        if !word.is_empty() {
            buffer.push(' ');
            let start = buffer.len();
            buffer.push_str(word);
            buffer[start..].make_ascii_lowercase();
            if &buffer[start..] == "decomposed" {
                buffer.replace_range(start.., "weathered");
            }
            let lower_case = &buffer[start..];
            let is_capitalized = !word.chars().any(char::is_lowercase);
            // "Medium" is also a grain size, as in "fine to medium SAND".
            let joins_modifier = follows_modifier && find_material(lower_case).is_none();
            match spans.last_mut() {
                Some(span) if joins_modifier => span.1 = buffer.len(),
                _ => spans.push((start, buffer.len(), is_capitalized, starts_clause || lower_case == "with")),
            }
            (starts_clause, follows_modifier) = (false, MODIFIERS.contains(&lower_case));
        }
        starts_clause |= piece.ends_with(['.', ';', '(']);
        follows_modifier &= piece.ends_with([' ', '-']);
        if spans.len() >= MAX_WORD_COUNT {
            break;
        }
    }
    let buffer: &str = buffer;
    spans
        .into_iter()
        .map(|(start, end, is_capitalized, starts_clause)| Word {
            text: &buffer[start..end],
            is_capitalized,
            starts_clause,
        })
        .collect()
}

fn find_material(word: &str) -> Option<usize> {
    MATERIALS.iter().position(|(_, _, nouns)| nouns.contains(&word))
}

/// The index of the word that names the principal material, and the index of that material.
fn find_principal_material(words: &[Word]) -> Option<(usize, usize)> {
    let nouns: Vec<(usize, usize)> =
        words.iter().enumerate().filter_map(|(index, word)| Some((index, find_material(word.text)?))).collect();
    let has_lower_case = words.iter().any(|word| !word.is_capitalized);
    let is_topsoil = |noun: &(usize, usize)| MATERIALS[noun.1].0 == "topsoil";
    let capitalized = nouns.iter().find(|noun| has_lower_case && words[noun.0].is_capitalized && !is_topsoil(noun));
    // Without capitals it is the last noun of the first clause that has one, as in "boulder clay with gravel".
    let first = nouns.first()?;
    let clause_end = (first.0 + 1..words.len()).find(|&index| words[index].starts_clause).unwrap_or(words.len());
    let principal = *capitalized.or_else(|| nouns.iter().rfind(|noun| noun.0 < clause_end))?;
    let is_rock = |noun: &(usize, usize)| MATERIALS[noun.1].1;
    let is_weathered = |grade: &str| is_rock(&principal) && words[..principal.0].iter().any(|word| word.text == grade);
    if is_weathered("completely weathered") || is_weathered("highly weathered") {
        // "Completely decomposed GRANITE (sandy SILT)" behaves as the soil.
        let soil = nouns.iter().find(|noun| noun.0 > principal.0 && !is_rock(noun) && words[noun.0].is_capitalized);
        let saprolite = find_material(SAPROLITE).filter(|_| is_weathered("completely weathered"));
        return soil.copied().or(Some((principal.0, saprolite.unwrap_or(principal.1))));
    }
    Some(principal)
}
