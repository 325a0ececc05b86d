//! A file in the form in which phones can open it. Nothing here touches the network or the disk.

use jpeg_encoder::{ColorType, Encoder};
use zune_png::PngDecoder;
use zune_png::zune_core::bytestream::ZCursor;
use zune_png::zune_core::options::DecoderOptions;

const PHOTO_BYTES: usize = 5 << 20;
/// Bounds the memory that converting a picture takes.
const PHOTO_PIXELS: usize = 16_000_000;
/// High enough for small print in a screenshot.
const JPEG_QUALITY: u8 = 92;

#[derive(Debug, PartialEq)]
pub enum Outgoing {
    Jpeg(Vec<u8>),
    Document { bytes: Vec<u8>, mimetype: &'static str },
}

impl Outgoing {
    pub fn of(name: &str, bytes: Vec<u8>) -> Self {
        let sniffed = infer::get(&bytes).map(|kind| kind.mime_type());
        let jpeg = match sniffed.filter(|_| bytes.len() <= PHOTO_BYTES) {
            Some("image/jpeg") => return Self::Jpeg(bytes),
            // iPhones have refused to show a PNG as a photo.
            Some("image/png") => png_as_jpeg(&bytes),
            _ => None,
        };
        jpeg.map_or_else(|| Self::Document { mimetype: mimetype(name, &bytes, sniffed), bytes }, Self::Jpeg)
    }
}

/// Phones choose an app by this alone, and have none for `application/octet-stream`.
fn mimetype(name: &str, bytes: &[u8], sniffed: Option<&'static str>) -> &'static str {
    const UNKNOWN: &str = "application/octet-stream";
    let named = mime_guess::from_path(name).first_raw().filter(|named| *named != UNKNOWN);
    if bytes.contains(&0) || str::from_utf8(bytes).is_err() {
        return named.or(sniffed).unwrap_or(UNKNOWN);
    }
    // Source code has types that no phone knows, or that mean something else, as `.ts` means a video.
    let has_an_app = |named: &&str| {
        let format = named.rsplit('/').next().unwrap_or_default().trim_start_matches("x-");
        ["calendar", "csv", "html", "json", "markdown", "pdf", "rfc822", "rtf", "vcard", "xml"].contains(&format)
            || format.ends_with("+xml")
    };
    named.filter(has_an_app).unwrap_or("text/plain")
}

/// What is transparent becomes white. `None` if the picture is damaged or huge.
fn png_as_jpeg(png: &[u8]) -> Option<Vec<u8>> {
    let options = DecoderOptions::default().png_set_strip_to_8bit(true);
    let mut decoder = PngDecoder::new_with_options(ZCursor::new(png), options);
    decoder.decode_headers().ok()?;
    let (width, height) = decoder.dimensions().filter(|(width, height)| width * height <= PHOTO_PIXELS)?;
    let samples = decoder.decode().ok()?.u8()?;
    let mut colours = Vec::with_capacity(width * height * 3);
    for pixel in samples.chunks_exact(decoder.colorspace()?.num_components().max(1)) {
        let (colour, alpha) = match *pixel {
            [grey] => ([grey; 3], 255),
            [grey, alpha] => ([grey; 3], alpha),
            [red, green, blue] => ([red, green, blue], 255),
            [red, green, blue, alpha] => ([red, green, blue], alpha),
            _ => return None,
        };
        colours.extend(colour.map(|part| 255 - (u16::from(255 - part) * u16::from(alpha) / 255) as u8));
    }
    let mut jpeg = Vec::new();
    let (width, height) = (width.try_into().ok()?, height.try_into().ok()?);
    Encoder::new(&mut jpeg, JPEG_QUALITY).encode(&colours, width, height, ColorType::Rgb).ok()?;
    Some(jpeg)
}
