# Half a cosine wave, from lr down to 0 at the last step
